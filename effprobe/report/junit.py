"""A vet's gates as JUnit XML, which CI systems show as tests."""

from xml.etree import ElementTree

from effprobe.report.text import printable
from effprobe.results.vetting import VetRun

# Not "skipped" for an undecided gate: CI systems count that as a success.
_ELEMENTS = {"fail": "failure", "undecided": "error", "could not run": "error"}


def as_junit(run: VetRun) -> bytes:
    name, elements = printable(run.rows[-1].name), [_ELEMENTS.get(x.status) for x in run.gates]
    totals = {
        "tests": str(len(elements)),
        "failures": str(elements.count("failure")),
        "errors": str(elements.count("error")),
        "time": f"{run.wall_s:.1f}",
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, name=f"effprobe vet {name}")
    for gate, element in zip(run.gates, elements, strict=True):
        case = ElementTree.SubElement(suite, "testcase", name=gate.code, classname=name, time="0")
        evidence = printable(gate.evidence)
        details = {"type": gate.status, "message": evidence} if element else {}
        ElementTree.SubElement(case, element or "system-out", details).text = evidence
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))
