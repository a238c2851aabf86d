"""`help()` on every public class and function gives numpydoc, with examples that run."""

import dataclasses
import doctest
import inspect
import re

import pytest

import clipdebias
from clipdebias import demonstrations, metrics, probes, projection
from clipdebias.probes.docstrings import entries, sections

# By the object, so that one which two packages export is tested once.
PUBLIC = {
    getattr(package, name): name
    for package in (clipdebias, demonstrations, metrics, probes, projection)
    for name in package.__all__
    if callable(getattr(package, name))
}
each_public = pytest.mark.parametrize("public", PUBLIC, ids=PUBLIC.get)


def arguments_of(public):
    try:
        return set(inspect.signature(public).parameters)
    except ValueError:  # an exception with the built-in constructor
        return described(public, "Parameters")


def described(public, heading):
    return {name.strip(" *") for key in entries(public.__doc__, heading) for name in key.split(",")}


@each_public
def test_it_says_what_it_is_for_and_describes_its_arguments_and_attributes(public):
    found, arguments = sections(public.__doc__), arguments_of(public)
    assert found[""]
    assert ">>>" in found.get("Examples", "")
    assert "Attributes" in found or not inspect.isclass(public)
    assert described(public, "Parameters") <= arguments
    is_record = dataclasses.is_dataclass(public) and not hasattr(public, "fit")
    if is_record:  # whose arguments are its attributes
        arguments -= described(public, "Attributes")
    assert not {n for n in arguments if n[0] != "_"} - described(public, "Parameters")


@each_public
def test_its_examples_run_as_they_would_if_pasted(public, tmp_path, monkeypatch):
    if public in (demonstrations.LanguageModel, demonstrations.LatentConcepts):
        pytest.importorskip("transformers")
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest(public.__doc__, {}, PUBLIC[public], None, 0)
    said, flags = [], doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    failed, tried = doctest.DocTestRunner(verbose=False, optionflags=flags).run(
        examples, out=said.append
    )
    assert tried
    assert not failed, "".join(said)


def test_a_head_inherits_what_heads_share_with_its_own_defaults():
    assert re.search(r"^epochs : int, default=10\n +Passes", probes.CnC.__doc__, re.M)
    assert re.search(r"^epochs : int, default=20\n +Of the first head", probes.AFR.__doc__, re.M)
    assert {"classes_", "network_", "errors_"} <= described(probes.JTT, "Attributes")
    assert described(probes.GroupDRO.fit, "Parameters") == {"X", "y", "attribute", "validation"}
