"""The `check` layer's wiring, which building, validating and running a package share."""

from typing import NamedTuple

from ipubuild.engine.encoding import Ref, refer
from ipubuild.engine.run import Run, by_ref
from ipubuild.ir.machine_code import MachineCode
from ipubuild.ir.moves import DecodedTransfers
from ipubuild.ir.package.contents import BufferTable, CodeStep, Contents, without_owners
from ipubuild.ir.phase import Phase
from ipubuild.ir.rows import ExchangeRows
from ipubuild.support.arrays import Ints
from ipubuild.support.errors import CheckError
from ipubuild.verify.check.code import check_code
from ipubuild.verify.check.exchange import check_exchange
from ipubuild.verify.check.memory import check_memory
from ipubuild.verify.check.reserved import check_row_room, reserved_elements


class Checkable(NamedTuple):
    """All that `check` reads of a package."""

    memory: Ref[tuple[BufferTable, tuple[CodeStep, ...]]]
    row_start: Ref[Ints]
    transfers: tuple[Ref[Phase], ...]
    rows: tuple[Ref[ExchangeRows], ...]
    code: Ref[MachineCode] | None

    @classmethod
    def of(cls, contents: Contents) -> "Checkable":
        memory = refer(without_owners(contents.buffers, contents.calls))
        transfers, rows = tuple(map(refer, contents.transfers)), tuple(map(refer, contents.rows))
        return cls(memory, refer(contents.row_start), transfers, rows, refer(contents.code) if contents.code else None)


def check(
    run: Run, package: Checkable, label: str, *, check_handovers: bool = True
) -> tuple[Ref[DecodedTransfers], ...]:
    """Check a package, and find the byte moves that each exchange's rows perform."""
    reserved = check_room_and_memory(run, package, label)

    def decode(index: int) -> Ref[DecodedTransfers]:
        phase, rows = package.transfers[index], package.rows[index]
        return check_one_exchange(run, index, phase, rows, reserved, label, check_handovers=check_handovers)

    return tuple(run.map(decode, range(len(package.rows))))


def check_room_and_memory(run: Run, package: Checkable, label: str) -> Ref[Ints]:
    """All but the exchanges. Returns the memory that is reserved for code and rows."""
    memory, row_start, transfers, rows, code = package
    reserved = reserved_memory(run, row_start, label)
    run.call(check_row_room, memory, code, row_start, transfers, rows, label=f"{label}/room")
    run.cached(check_memory, f"{label}/memory")(by_ref(memory), by_ref(reserved))
    if code:
        run.cached(check_code, f"{label}/code")(by_ref(memory), by_ref(code), by_ref(row_start))
    return reserved


def reserved_memory(run: Run, row_start: Ref[Ints], label: str) -> Ref[Ints]:
    """The same memory, before any row is known."""
    return run.cached(reserved_elements, f"{label}/reserved")(by_ref(row_start))


def check_one_exchange(
    run: Run,
    index: int,
    phase: Ref[Phase],
    rows: Ref[ExchangeRows],
    reserved: Ref[Ints],
    label: str,
    *,
    check_handovers: bool = True,
) -> Ref[DecodedTransfers]:
    call = run.cached(check_exchange, f"{label}/{index}")
    try:
        return call(by_ref(phase), by_ref(rows), by_ref(reserved), check_handovers)
    except CheckError as error:
        raise type(error)(f"exchange {index}, {error}") from None
