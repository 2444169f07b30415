import lzma
import sys

import numpy as np
import pytest

import ipubuild
from ipubuild.ir.image import images
from ipubuild.kernels.assembler.text import assemble
from ipubuild.support.errors import InputError
from ipubuild.target.instructions.control import AMP_NAMES, STAND_IN_AMP_SYMBOLS
from ipubuild.tools.device.ipuexe import schema
from ipubuild.tools.device.rungs import RUNGS
from ipubuild.tools.device.sdk import amp_flags_of
from tests.harness import ROOT
from tests.tools.device.runner import read_ipuexe

VALUES = [*range(4, 8), *range(40, 48)]


@pytest.fixture
def package(workspace):
    ipubuild.compile(RUNGS["sum"].model(), 3, settings={"search.finalists": 1}).save("model.ipupkg")
    return "model.ipupkg"


def sdk_with(folder, text):
    (header := folder / "sdk/poplar/include/arch/gc_tile_defines.h").parent.mkdir(parents=True)
    header.write_bytes(text.encode())
    return folder / "sdk"


def defines(form="#define {} {}\n"):
    return "".join(map(form.format, AMP_NAMES, VALUES))


def test_a_file_with_stand_ins_is_marked_and_warned_of(workspace, package):
    outcome = workspace.run("export", package, "--ipuexe=a.ipuexe", "--amp-flags=stand-in")
    assert (outcome.status, "must not run on a card" in outcome.err) == (0, True)
    assert "stand-in" in read_ipuexe("a.ipuexe")["producer"]
    segments_less_one, words = np.fromfile("a.ipuexe", "<u4", 2)
    assert (segments_less_one, 8 + 8 * words) == (0, (workspace.folder / "a.ipuexe").stat().st_size)


def test_the_sdk_and_the_option_give_the_same_file(workspace, package):
    sdk = sdk_with(workspace.folder, defines())
    assert workspace.run("export", package, "--ipuexe=a", "--sdk", sdk).err == ""
    workspace.run("export", package, "--ipuexe=b", "--amp-flags", ", ".join(map(hex, VALUES)))
    workspace.run("export", package, "--ipuexe=c", "--amp-flags=stand-in")
    assert (workspace.folder / "a").read_bytes() == (workspace.folder / "b").read_bytes()
    from_sdk, stand_in = map(read_ipuexe, "ac")
    assert from_sdk["producer"] == "ipubuild"
    assert from_sdk["tiles"] != stand_in["tiles"]
    assert [binding["name"] for binding in from_sdk["outputs"]] == ["y", "profile.cycles"]


@pytest.mark.parametrize(
    "text",
    [
        defines("#define {} \\\r\n    {}\r\n"),
        defines("#define {} {}\r"),
        defines("  # define\t{}\t({:#x}U) /* a\n comment */\r\n"),
        "\ufeff" + defines() + "// #define TAMP_F32_E4_P0 9\n",
    ],
)
def test_a_header_is_read_as_c_spells_it(tmp_path, text):
    assert list(amp_flags_of(None, sdk_with(tmp_path, text)).symbols.values()) == VALUES


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (defines().replace("F32_E4_P7", "OTHER"), "TAMP_F32_E4_P7 is not defined"),
        (defines() + "#define TAMP_F32_E4_P0 9\n", "defined both as 40 and as 9"),
        (defines().replace("47", "(BASE | 7)"), r"'\(BASE \| 7\)', which is no number"),
    ],
)
def test_a_header_that_leaves_doubt_is_refused(tmp_path, text, complaint):
    with pytest.raises(InputError, match=f"{complaint}.*--amp-flags"):
        amp_flags_of(None, sdk_with(tmp_path, text))


def test_bad_options_are_named_and_nothing_is_written(workspace, package):
    for options, complaint in [
        ((), "--sdk, or give --amp-flags"),
        (("--sdk=nowhere",), "no such folder"),
        (("--sdk=.",), "no gc_tile_defines.h"),
        (("--amp-flags=1,2,3",), "not twelve values"),
        (("--amp-flags=" + "1," * 11 + "64",), "P7 is '64'"),
        (("--amp-flags=" + "1," * 11 + "1",), "must all differ"),
    ]:
        assert complaint in workspace.run("export", package, "--ipuexe=a", *options).refusal
    assert not (workspace.folder / "a").exists()


def test_a_missing_extra_is_named(workspace, package, monkeypatch):
    schema.cache_clear()
    monkeypatch.setitem(sys.modules, "capnp", None)
    assert "ipubuild[device]" in workspace.run("export", package, "--ipuexe=a", "--amp-flags=stand-in").refusal


def test_a_package_of_version_1_must_be_built_again(workspace, emulated):
    (workspace.folder / "old").write_bytes(lzma.decompress((ROOT / "tests/formats/1/tiny.ipupkg.xz").read_bytes()))
    for command in [
        ("export", "old", "--ipuexe=a"),
        ("export", "old", "--assembly=a"),
        ("validate", "old", "--on=device", *emulated),
        ("run", "old", "--outputs=a", "--on=device", *emulated),
    ]:
        assert "build it again" in workspace.run(*command).refusal


def test_the_assembly_gives_back_a_tiles_words(workspace, package):
    assert workspace.run("export", package, "--assembly=text").status == 0
    folder = workspace.folder / "text"
    assert len(list(folder.glob("tile-*.S"))) == 3
    _, *parts = (folder / "tile-0000.S").read_text().split("\n\n")
    image, *_ = images(ipubuild.load(package)._contents, STAND_IN_AMP_SYMBOLS)
    for segment, text in zip(image, parts, strict=True):
        if "#   see " in text:
            text = (folder / text.split("#   see ")[1].strip()).read_text()
        assert assemble(text, segment.address).words.tobytes() == segment.data


def test_the_assembly_replaces_an_earlier_listing_and_nothing_else(workspace, package):
    (folder := workspace.folder / "text").mkdir()
    for name in ("tile-0007.S", "routine-009-gelu.S", "mine.S", "tile-0007-mine.S"):
        (folder / name).touch()
    assert workspace.run("export", package, "--assembly=text").status == 0
    assert {path.name for path in folder.iterdir() if not path.stat().st_size} == {"mine.S", "tile-0007-mine.S"}
