"""What a race ran on."""

import os
import platform
import subprocess
import sys
from pathlib import Path

# A virtual machine often hides the CPU's generation, which these tell.
FEATURES = {
    "avx2": "AVX2",
    "avx512f": "AVX-512",
    "avx512_vnni": "VNNI",
    "avx512_bf16": "bf16",
    "amx_tile": "AMX",
    "asimd": "NEON",
}


def describe_cpu() -> str:
    """Such as `AMD EPYC (AVX2)`."""
    if sys.platform == "darwin":
        command = ["sysctl", "-n", "machdep.cpu.brand_string"]
        return subprocess.check_output(command, text=True).strip()
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    facts = {key.strip(): value.strip() for key, _, value in lines}
    flags = facts.get("flags", facts.get("Features", "")).split()
    remarks = [title for flag, title in FEATURES.items() if flag in flags]
    if isa := os.environ.get("DESPINA_ISA"):
        remarks.append(f"Despina held to {isa}")
    name = facts.get("model name", platform.machine())
    return f"{name} ({', '.join(remarks)})" if remarks else name
