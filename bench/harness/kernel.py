"""What the kernel says of a process and of the machine. Sizes are in MiB."""

import os
import re
from pathlib import Path


def _field(file: str, name: str) -> str:
    """Empty if the file under /proc has no such line."""
    found = re.search(rf"^{name}\s*:\s*(.*)", Path("/proc", file).read_text(), re.MULTILINE)
    return found[1] if found else ""


def _mib(file: str, name: str) -> float:
    return int(_field(file, name).removesuffix("kB")) / 1024


def resident_mib(pid: int | str = "self") -> float:
    return _mib(f"{pid}/status", "VmRSS")


def anonymous_mib() -> float:
    """What is resident, without mapped files."""
    return _mib("self/status", "RssAnon")


def proportional_mib(pid: int) -> float:
    """What is resident, with each shared page divided among the processes that map it."""
    return _mib(f"{pid}/smaps_rollup", "Pss")


def peak_mib(pid: int | str = "self") -> float:
    """The most that was resident, since the process began or called `reset_peak`."""
    return _mib(f"{pid}/status", "VmHWM")


def reset_peak() -> None:
    Path("/proc/self/clear_refs").write_text("5")


def traffic() -> dict[str, float]:
    """What this process has moved from and to the disks so far."""
    return {
        "read_mib": int(_field("self/io", "read_bytes")) / 2**20,
        "written_mib": int(_field("self/io", "write_bytes")) / 2**20,
    }


def stolen_ms() -> float:
    """Time that a hypervisor has taken from this machine's cores, as it does to serve a disk."""
    return 1000 * int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


def describe_machine() -> str:
    system = os.uname()
    setting = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    huge_pages = re.findall(r"\[(\w+)]", setting.read_text())[0] if setting.exists() else "never"
    return (
        f"{len(os.sched_getaffinity(0))} cores of "
        f"{_field('cpuinfo', 'model name') or system.machine}, "
        f"{_mib('meminfo', 'MemTotal') / 1024:.0f} GiB of RAM, "
        f"Linux {system.release} with huge pages on `{huge_pages}`, "
        f"{os.confstr('CS_GNU_LIBC_VERSION')}, and a load of {os.getloadavg()[0]:.1f} at the start"
    )
