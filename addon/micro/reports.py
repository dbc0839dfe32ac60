"""Puts a micro-mesh's figures into words."""

from collections.abc import Callable, Mapping


def describe(
    report: Mapping[str, float], length: Callable[[float], str] = "{:.2g}".format
) -> list[str]:
    bits = 8 * report["bytes"] / report["triangles"]
    lines = [
        f"{report['triangles']:,} triangles, to level {report['levels']}",
        f"{report['bytes'] / 1000:,.0f} kB, {bits:.2f} bits a triangle",
    ]
    if "rms_error" in report:
        lines.append(
            f"RMS error {length(report['rms_error'])}, at most {length(report['max_error'])}"
        )
    if report.get("rays"):
        lines.append(f"{report['missed_rays']:,} of {report['rays']:,} rays missed")
    return lines
