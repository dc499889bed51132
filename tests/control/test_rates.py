from edge.control.rates import LastMinute


def test_rates_are_of_the_last_minute_alone():
    minute = LastMinute()
    for second in range(1, 101):
        good, bad = 10 * min(second, 30), 5 * max(0, second - 30)
        counts = {"labels": {"good": good, "bad": bad}, "ejected": {"reject": bad}, "outcomes": {"ejected": bad}}
        minute.add({"running_s": second, "items": good + bad, "unsure": 0} | counts)
        if second == 10:
            assert (minute.rates["seconds"], minute.rates["labels"]) == (10, {"good": 100})
    rates = minute.rates
    assert (rates["seconds"], rates["items"], rates["labels"], rates["ejected"]) == (
        60,
        300,
        {"bad": 300},
        {"reject": 300},
    )
