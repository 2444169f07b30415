"""The `check` layer's wiring, which building, validating and running a package share."""

from typing import NamedTuple

from ipubuild.engine.encoding import Ref, refer
from ipubuild.engine.run import Run
from ipubuild.ir.moves import DecodedTransfers
from ipubuild.ir.package.contents import BufferTable, CodeStep, Contents, without_owners
from ipubuild.ir.phase import Phase
from ipubuild.ir.rows import ExchangeRows
from ipubuild.support.arrays import Ints
from ipubuild.support.errors import CheckError
from ipubuild.verify.check.exchange import check_exchange
from ipubuild.verify.check.memory import check_memory
from ipubuild.verify.check.reserved import reserved_elements


class Checkable(NamedTuple):
    """All that `check` reads of a package."""

    memory: Ref[tuple[BufferTable, tuple[CodeStep, ...]]]
    row_start: Ref[Ints]
    transfers: tuple[Ref[Phase], ...]
    rows: tuple[Ref[ExchangeRows], ...]

    @classmethod
    def of(cls, contents: Contents) -> "Checkable":
        memory = refer(without_owners(contents.buffers, contents.calls))
        transfers, rows = tuple(map(refer, contents.transfers)), tuple(map(refer, contents.rows))
        return cls(memory, refer(contents.row_start), transfers, rows)


def check(
    run: Run, package: Checkable, label: str, *, check_handovers: bool = True
) -> tuple[Ref[DecodedTransfers], ...]:
    """Check a package, and find the byte moves that each exchange's rows perform."""
    reserved = run.call(reserved_elements, package.row_start, package.rows, label=f"{label}/room")
    run.call(check_memory, package.memory, reserved, label=f"{label}/memory")

    def decode(index: int) -> Ref[DecodedTransfers]:
        phase, rows = package.transfers[index], package.rows[index]
        try:
            return run.call(check_exchange, phase, rows, reserved, check_handovers, label=f"{label}/{index}")
        except CheckError as error:
            raise type(error)(f"exchange {index}, {error}") from None

    return tuple(run.map(decode, range(len(package.rows))))
