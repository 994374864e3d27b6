"""What a device ran, and a device with other features."""

import metalcore as mc


def posing(device, add=(), remove=()):
    """The same device with other features, so that it runs the variants that another would."""
    other = mc.Device(device._handle)
    other.features = device.features.union(add).difference(remove)
    return other


def dispatches(device, work):
    """How many commands `work` queues, with what it defers."""
    device.synchronize()
    before = device.counters().commands
    result = work()
    device.synchronize()
    del result
    return device.counters().commands - before
