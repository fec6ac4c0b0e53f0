"""t2t-make-tf-configs: prints the TF_CONFIG and the flags of each machine in a cluster."""

import sys

from absl import flags

from t2t.bin import device_flags, flag
from t2t.bin.command import Command, require
from t2t.training.cluster import LISTEN_FLAG, config_lines


def _print_configs(values: flags.FlagValues) -> None:
    require(values, "masters")
    masters, servers = (
        [address.strip() for address in text.split(",")] if text else []
        for text in (values.masters, values.ps)
    )
    lines = list(config_lines(masters, servers, [LISTEN_FLAG] * values.listen_on_all_interfaces))
    if not values.listen_on_all_interfaces:
        print(f"Each machine also needs {LISTEN_FLAG}. See docs/devices.md.", file=sys.stderr)
    if not servers:
        print(f"{len(masters)} workers train in step.", file=sys.stderr)
    elif len(masters) == 1:
        # Scripts that were written for Tensor2Tensor skip this first line of output.
        print(f"SYNC training: one master directs {len(servers)} workers.")
    else:
        print(f"ASYNC training: {len(masters)} masters and {len(servers)} parameter servers.")
    print("\n".join(lines))


COMMAND = Command(
    "t2t-make-tf-configs",
    "Prints the TF_CONFIG and the flags of each machine in a cluster.",
    [
        flag.string("masters", "The training machines, as host:port,host:port.", ""),
        flag.string("ps", "Any parameter servers, in the same form.", ""),
        device_flags.LISTEN,
    ],
    _print_configs,
)
