"""`--on device`: export a package, pack its tensors, have the runner run it, and unpack what comes back."""

import shlex
import tempfile
from dataclasses import dataclass
from pathlib import Path

from ipubuild.driver.validating import Execution, Supplied
from ipubuild.driver.validation_log import Findings
from ipubuild.engine.run import Run
from ipubuild.ir.host_transfers import HostTransfers
from ipubuild.ir.package.contents import Contents
from ipubuild.support.errors import InputError
from ipubuild.tools.device.ipuexe import INITIALIZE, call_names, ipuexe_bytes, schema
from ipubuild.tools.device.runner import Runner
from ipubuild.tools.device.sdk import BOOTLOADER, AmpFlags, amp_flags_of, bootloader_in
from ipubuild.verify.raw_files import inputs_file, read_answer, weights_file
from ipubuild.verify.simulate.tensors import Tensors

_PROGRAM, _TRANSCRIPT = "model.ipuexe", "runner.log"


@dataclass(frozen=True)
class Card:
    runner: Runner
    amp_flags: AmpFlags
    bootloader: Path
    config: Path
    keep: Path | None = None
    """A folder for the files, which are otherwise removed."""

    @staticmethod
    def of(
        runner: str | None, sdk: Path | None, amp_flags: str | None, config: Path, timeout: int, keep: Path | None
    ) -> "Card":
        """From the commands' options. Whatever is missing is named here, before any work is done."""
        schema()
        found, flags = Runner.of(runner, timeout), amp_flags_of(amp_flags, sdk)
        bootloader = bootloader_in(sdk) if sdk else Path(BOOTLOADER)
        if runner is None and not flags.stand_in:
            if not sdk:
                raise InputError(f"a card needs {BOOTLOADER} from Graphcore's Poplar SDK; name its folder with --sdk")
            if not config.is_file():
                raise InputError(
                    f"{config}: there is no such file; give --card-config the c600-init.ipucfg that lies at the top "
                    "of the peer's repository"
                )
        return Card(found, flags, bootloader, config, keep)

    def findings(self) -> Findings:
        return Findings("device", runner=self.runner.command, stand_in_amp_flags=self.amp_flags.stand_in)

    def execute(self, run: Run, contents: Contents, supplied: Supplied, label: str) -> Execution:
        """All calls run in one session, so later ones use the values that the first one cached."""
        with tempfile.TemporaryDirectory(prefix="ipubuild-") as temporary:
            folder = self.keep or Path(temporary)
            folder.mkdir(parents=True, exist_ok=True)
            answers = [read_answer(contents.host, file) for file in self._output_files(contents, supplied, folder)]
        findings = self.findings()
        findings.measured_cycles = answers[-1].cycles
        return Execution(tuple(answer.outputs for answer in answers), findings)

    def host_run(self, folder: Path, program: bytes, arguments: list[str]) -> None:
        """`arguments` name the files and the calls."""
        (folder / _PROGRAM).write_bytes(program)
        arguments = ["host-run", str(folder / _PROGRAM), str(self.bootloader), str(self.config), *arguments]
        (folder / "command.txt").write_text(f"{self.runner.command} {shlex.join(arguments)}\n")
        self.runner.run(arguments, folder / _TRANSCRIPT)

    def _output_files(self, contents: Contents, supplied: Supplied, folder: Path) -> list[bytes]:
        arguments: list[str] = []

        def give(call: str, path: Path, data: bytes) -> None:
            if data:
                path.write_bytes(data)
                arguments.extend(("--input", f"{call}={path}"))

        weights, names = weights_file(contents.host, Tensors(contents.weights, supplied[0])), call_names(len(supplied))
        give(INITIALIZE, folder / "weights.bin", weights)
        outputs = [folder / f"{name}-output.bin" for name in names]
        for call, (name, output) in enumerate(zip(names, outputs, strict=True)):
            tensors = Tensors(contents.weights, supplied[call], call)
            give(name, folder / f"{name}-input.bin", inputs_file(contents.host, tensors))
            output.unlink(missing_ok=True)  # An earlier run's must not pass for this one's.
            arguments += ["--output", f"{name}={output}"]
        arguments += [INITIALIZE] * bool(weights) + names
        self.host_run(folder, ipuexe_bytes(contents, self.amp_flags, len(supplied)), arguments)

        wanted_bytes = HostTransfers.of(contents.host).outputs.size_bytes
        for output in outputs:
            if not output.is_file():
                raise self.runner.failure(f"did not write {output.name}", folder / _TRANSCRIPT)
            if (size_bytes := output.stat().st_size) != wanted_bytes:
                problem = f"wrote {size_bytes:,} bytes to {output.name}, which should have {wanted_bytes:,}"
                raise self.runner.failure(problem, folder / _TRANSCRIPT)
        return [output.read_bytes() for output in outputs]
