from agent_tui.util.units import counted, format_cost, format_seconds, format_tokens


def test_small_costs_keep_their_digits():
    shown = [format_cost(usd) for usd in (0, 0.0004, 0.007, 1234.5, None)]
    assert shown == ["$0.00", "$0.0004", "$0.007", "$1,234.50", "cost unknown"]
    assert format_cost(0.5, estimated=True) == "~$0.50"


def test_counts_and_durations_round_into_the_next_unit():
    assert [format_tokens(count) for count in (999, 2100, 9990, 999_900)] == ["999", "2.1k", "10k", "1.0M"]
    assert [format_seconds(time) for time in (0.002, 0.84, 59.7, 3720)] == [
        "2 ms",
        "0.8 s",
        "1m 00s",
        "1h 02m",
    ]
    assert (counted(1, "file"), counted(2000, "file")) == ("1 file", "2,000 files")
