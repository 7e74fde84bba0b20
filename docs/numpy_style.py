"""A Griffe extension that makes the API reference say what the docstrings do.

Griffe takes the first of ``{2, 4, 6}`` for the default, and gives every name in ``alpha, cv`` the
first one's type and default. So each parameter's type is shown here as it was written.
"""

import re

import griffe

PARAMETERS = re.compile(r"^Parameters\n-+\n(.*?)(?:\n\n|\Z)", re.DOTALL | re.MULTILINE)
HEADING = re.compile(r"^(\S.*?)(?: : (.*))?$", re.MULTILINE)


class NumpyStyle(griffe.Extension):
    def on_object(self, *, obj, **_):
        if obj.docstring is None:
            return
        # Citations are in reStructuredText, which Markdown would print as it stands.
        text = re.sub(r"\.\. (\[\d\])|(\[\d\])_", r"\1\2", obj.docstring.value)
        obj.docstring.value = text
        for section in obj.docstring.parsed:
            if section.kind is griffe.DocstringSectionKind.parameters:
                described = {one.name: one.description for one in section.value}
                section.value = [
                    griffe.DocstringParameter(
                        names, annotation=kind or None, description=described[names.split(",")[0]]
                    )
                    for names, kind in HEADING.findall(PARAMETERS.search(text)[1])
                ]
