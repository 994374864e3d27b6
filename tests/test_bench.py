from xml.etree import ElementTree

import pytest

from bench import Result, chart, report

HARDWARE = {"device": "A <GPU>"}


def run_of(*results):
    return report.Report(HARDWARE, {"module": list(results)})


@pytest.mark.parametrize(
    ("old", "new", "worse"),
    [
        (Result("a", 10, "ms"), Result("a", 12, "ms"), True),
        (Result("a", 10, "ms"), Result("a", 10.5, "ms"), False),
        (Result("a", 10, "GB/s"), Result("a", 8, "GB/s"), True),
        (Result("a", 10, "GB/s"), Result("a", 20, "GB/s"), False),
        (Result("a", 10, "ms", "peer", 10), Result("a", 20, "ms", "peer", 20), False),
        (Result("a", 10, "ms", "peer", 10), Result("a", 10, "ms", "peer", 5), True),
        (Result("a", 10, "ms"), Result("b", 99, "ms"), False),
    ],
)
def test_a_regression_is_a_worse_ratio_or_failing_that_a_worse_figure(old, new, worse):
    assert bool(list(report.regressions(run_of(new), run_of(old)))) == worse


def test_a_report_loads_as_saved_even_after_an_editor_has_had_it(tmp_path):
    saved = run_of(Result("é", 1.5, "ms", "peer", 3.0, at_most=0.8))
    path = tmp_path / "old run.json"
    saved.save(path)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert report.load(path) == saved
    path.write_text("[]")
    with pytest.raises(ValueError, match="expected the JSON of an earlier run"):
        report.load(path)


def test_the_table_and_the_chart_show_a_miss():
    run = run_of(Result("x < y", 4, "ms", "peer", 2, at_most=1.1))
    assert "| x < y | 4 ms | peer, 2 | 2 | ≤ 1.1 ×, **missed** |" in report.markdown(run)
    texts = [node.text for node in ElementTree.fromstring(chart.draw(run))]
    assert texts[-4] == "x < y / peer" and texts[-1] == "0.5, goal missed"


def test_the_chart_draws_a_loss_that_has_no_goal():
    run = run_of(Result("slow", 1, "GB/s", "peer", 4), Result("alone", 1, "GB/s"))
    *_, label, bar, figure = ElementTree.fromstring(chart.draw(run))
    assert (label.text, figure.text, bar.get("width")) == ("slow / peer", "0.25", "48.0")


def test_the_pose_is_a_second_column_and_a_second_bar():
    plain = [Result("a", 8, "GB/s", "peer", 4, at_least=1), Result("plain only", 1, "ms")]
    posed = [Result("posed only", 7, "ms", at_most=1), Result("a", 1, "GB/s", "peer", 4)]
    run = run_of(*report.with_pose(plain, posed))
    table = report.markdown(run)
    assert "| a | 8 GB/s | peer, 4 | 2 | ≥ 1 × | 1 GB/s | 0.25 |" in table
    assert "| posed only, Apple pose | 7 ms |  |  |  |  |  |" in table
    assert list(ElementTree.fromstring(chart.draw(run)).itertext())[-2] == "0.25"
    slower = run_of(*report.with_pose(plain, [Result("a", 0.5, "GB/s", "peer", 4)]))
    assert list(report.regressions(slower, run)) == ["a, Apple pose: from 0.25 to 0.125 x peer"]
