"""Fill the templates of the pages, which work offline."""

import jinja2

from beam_pipeline import storage
from beam_pipeline.dataset.names import version_name
from beam_pipeline.dataset.versions import Version
from beam_pipeline.model.sample import line_suffix
from beam_pipeline.tools.overlay import class_colour
from beam_pipeline.wording import byte_size, change_word, counted, setting_text


def render_page(template: str, version: Version, **values: object) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("beam_pipeline", "tools"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {
        "number": "{:,}".format,
        "counted": counted,
        "setting_text": setting_text,
        "change_word": change_word,
        "line_suffix": line_suffix,
        "byte_size": byte_size,
        "base_name": storage.base_name,
        "version_name": version_name,
        "class_colour": lambda class_id: "#{:02x}{:02x}{:02x}".format(*class_colour(int(class_id))),
    }
    title = f"{storage.base_name(storage.parent(version.path))} {version.name}"
    return pages.get_template(template).render(title=title, version=version, manifest=version.manifest, **values)
