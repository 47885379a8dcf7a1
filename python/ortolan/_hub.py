"""Models on the Hugging Face Hub, named as hf://OWNER/REPOSITORY[@REVISION]/FILE."""

import contextlib
import os
import posixpath
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from ortolan import _errors, _native

SCHEME = "hf://"
# A revision has slashes only if it is a full ref, such as refs/pr/1. In any other they are written %2F.
_NAME = re.compile(
    SCHEME + r"(?P<repository>[^/@]+/[^/@]+)(@(?P<revision>refs/[^/]+/[^/]+|(?!refs/)[^/]*))?/(?P<file>.+)"
)


class HubFile(NamedTuple):
    repository: str
    revision: str | None
    file: str

    @classmethod
    def named(cls, name: str) -> "HubFile | None":
        match = _NAME.fullmatch(name)
        return match and cls(match["repository"], unquote(match["revision"] or "") or None, match["file"])

    def download(self) -> str:
        """The path of the model in the Hub's cache, which then has the external data that the model names too."""
        from huggingface_hub import hf_hub_download

        path: str = hf_hub_download(self.repository, self.file, revision=self.revision)
        # The cache has a folder for each commit, which must hold the data even if the branch has moved on since.
        commit = Path(path).parents[self.file.count("/")].name
        for location in _locations(path):
            name = posixpath.normpath(posixpath.join(posixpath.dirname(self.file), location))
            hf_hub_download(self.repository, name, revision=commit)
        return path


def _locations(path: str) -> list[str]:
    """Leaves it to the loader to refuse a damaged model, or one that reaches out of its folder."""
    with contextlib.suppress(_errors.Error):
        locations = map(posixpath.normpath, _native.external_files(os.fsencode(path)))
        return [location for location in locations if location.partition("/")[0] not in ("", ".", "..")]
    return []
