"""The profile as one HTML file, which fetches nothing and holds no time, path or run id."""

from collections.abc import Sequence

import jinja2

from ipubuild.support.units import counted, size_text
from ipubuild.target import memory
from ipubuild.tools.profile.changes import changes_between
from ipubuild.tools.profile.drawing import drawing_data
from ipubuild.tools.profile.summary import Profile
from ipubuild.tools.reports.evidence import Evidence


def profile_page(profile: Profile, evidence: Sequence[Evidence], other: Profile | None = None) -> bytes:
    """`other` is the package to show changes from."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("ipubuild.tools.profile", "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.filters |= {
        "grouped": "{:,}".format,
        "signed": "{:+,}".format,
        "percent": "{:.1%}".format,
        "size": size_text,
        "counted": counted,
    }
    page = templates.get_template("page.html.jinja").render(
        profile=profile,
        evidence=evidence,
        other=other,
        changes=other and changes_between(other, profile),
        tile_budget_bytes=memory.TILE_BUDGET_BYTES,
        data=drawing_data(profile, other),
    )
    return page.encode()
