"""The gate: whether a newly trained model may replace the one before. `cila learn` and gateways share it."""
