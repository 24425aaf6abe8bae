"""Sites that each hold some people and some classes: alone, federated, and with their windows pooled."""
