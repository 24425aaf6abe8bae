import functools
import json
import subprocess
import sys
import time

import pytest

from cila.energy import Cost, Meter
from cila.energy.profiles import PI_4
from cila.energy.sensors import Ina2xx
from cila_bench import device
from cila_bench.device import measure_device, with_torch
from cila_bench.device.timing import Figures, Idle, find_idle, summarise, time_each
from cila_cli.main import main
from cila_train.settings import Settings
from waiting import wait_until

PLAIN = {"network", "inference", "inference_of_32", "head_step", "update", "transfer", "swap"}


def test_a_device_with_no_torch_runs_the_plain_part():
    code = "import sys; sys.modules.update(torch=None, onnx=None); from cila_cli.main import main; main()"
    command = sys.executable, "-c", code, "bench", "device", "--json", "--seconds", "0.01"
    result = json.loads(subprocess.check_output(command))
    assert result["operations"].keys() == PLAIN and not result["speedups"]
    assert result["operations"]["inference"]["bytes"] == 6 * 128 * 4
    for figures in result["operations"].values():
        assert figures["p50_ms"] > 0 and figures["energy_mj"] > figures["above_idle_mj"]


def test_with_torch_it_adds_training_and_the_peers(monkeypatch):
    monkeypatch.setattr(with_torch, "increment", functools.partial(with_torch.increment, Settings(steps=2)))
    result = measure_device(round_s=0.01, meter=Meter(PI_4))
    figures = result.operations
    assert figures.keys() == PLAIN | {"training", "export", "tscil_network", "sgd_step"}
    assert len(result.speedups) == 3


def test_a_speedup_is_how_many_times_faster_cila_is_than_its_peer(monkeypatch, snapshot):
    medians_ms = {"network": 2, "inference": 4, "tscil_network": 20, "head_step": 0.5, "sgd_step": 1.5}
    figures = {name: Figures(1, 0, ms, None, 0, None, "estimated") for name, ms in medians_ms.items()}
    monkeypatch.setattr(device, "time_each", lambda *_: figures)
    monkeypatch.setattr(with_torch, "increment", lambda: (snapshot, ()))
    speedups = measure_device(meter=Meter(PI_4)).speedups
    assert speedups == {"network_speedup": 10, "window_speedup": 5, "update_speedup": 3}


def test_looping_lets_a_slow_sensor_measure_brief_work(tmp_path):
    (tmp_path / "power1_input").write_text("2000000\n")
    meter = Meter(PI_4, Ina2xx(tmp_path, "INA226", period_s=0.002))
    idle = wait_until(lambda: (idle := find_idle(meter, 0.1)).measured_w and idle)

    def measured():
        figures = time_each({"nap": (lambda: time.sleep(1e-4), 0)}, meter, idle, 0.1)["nap"]
        return figures.basis == "measured" and figures

    figures = wait_until(measured)
    meter.close()
    assert idle.measured_w == pytest.approx(2)
    assert figures.energy_mj > 0.2 and figures.above_idle_mj == pytest.approx(0, abs=1e-9)


def test_figures_keep_to_one_basis_and_give_no_p99_of_a_few_runs():
    measured, estimated = Cost("swap", 1, 0, 5000, "measured"), Cost("swap", 1, 0, 4000, "estimated")
    figures = summarise([number / 1000 for number in range(101)], [measured] * 5, Idle(2, 3))
    assert (figures.p50_ms, figures.p99_ms, figures.above_idle_mj) == pytest.approx((50, 99, 3000))
    mixed = summarise([1, 1], [measured, estimated], Idle(2, 3))
    assert (mixed.p99_ms, mixed.energy_mj, mixed.above_idle_mj, mixed.basis) == (
        None,
        4000,
        1000,
        "estimated",
    )
    assert summarise([1], [measured], Idle(None, 3)).above_idle_mj is None


def test_a_trace_is_tabled_as_measured(tmp_path, capsys):
    levels = [0] * 20 + [1] * 10 + [0] * 20
    rows = [f"{index},{1000 + 2000 * level},{level}" for index, level in enumerate(levels)]
    (tmp_path / "trace.csv").write_text("\n".join(["Timestamp(ms),Current(uA),D0", *rows]))
    main(["bench", "device", "--ppk2", str(tmp_path / "trace.csv"), "--volts", "3"])
    row = capsys.readouterr().out.splitlines()[1]
    assert row.split() == ["D0", "1", "0", "10", "-", "0.09", "0.06", "measured"]
    with pytest.raises(SystemExit, match="--volts"):
        main(["bench", "device", "--ppk2", str(tmp_path / "trace.csv")])
