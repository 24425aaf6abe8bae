"""`cila bench device --board`: what the firmware costs, and how well it agrees with onnxruntime."""

from cila_bench.board.figures import measure_board
from cila_bench.board.peers import side_by_side

__all__ = ["measure_board", "side_by_side"]
