from ipubuild.engine.encoding import encode, refer
from ipubuild.engine.recent import RecentRecords
from ipubuild.ir.program_plan import Superstep

LARGE = tuple(range(100_000, 140_000))


def decoded_twice(value):
    recent, data, refs = RecentRecords(), encode(value).data, ([], [])
    return [recent.decode("name", data, own) for own in refs], refs


def test_a_large_record_of_the_compiler_is_decoded_once_and_still_names_its_references():
    inner = refer("inner")
    (first, second), refs = decoded_twice(Superstep(LARGE, (inner,), None))
    assert first is second
    assert refs == ([inner], [inner])


def test_a_value_that_a_step_could_change_is_never_shared():
    (first, second), _ = decoded_twice(list(LARGE))
    assert first == second
    assert first is not second
