"""Which kernel variants suit a device, and the scratch memory that they use."""

from metalcore.runtime import Buffer, Device, Kernel


def tail(buffer: Buffer, floats: int) -> Buffer:
    """What follows the first `floats` float32 values."""
    return buffer.slice(4 * floats, buffer.nbytes - 4 * floats) if floats else buffer


class Target:
    """A device as these kernels see it. One thread may use it at a time."""

    def __init__(self, device: Device) -> None:
        features = device.features
        self.device = device
        self.gpu = "gpu" in features
        self.cooperative = self.gpu and {"simdgroup", "simdgroup_matrix"} <= features
        """Whether threads should share work through SIMD groups and barriers."""
        self.integer_dots = not self.gpu and "wide_vectors" in features
        self.repacks = not ({"unified_memory", "wrap"} <= features or "apple_pose" in features)
        """Whether weights go into planes, or stay laid out as in a file."""
        self.units = device.limits.compute_units or 16
        self._scratch: dict[str, Buffer] = {}

    def kernel(self, shader: str, name: str, **defines: object) -> Kernel:
        return self.device.builtin(f"llm/{shader}.metal", name, **defines)

    def scratch(self, name: str, nbytes: int) -> Buffer:
        """At least `nbytes`, which the next request for `name` may reuse."""
        buffer = self._scratch.get(name)
        if buffer is None or buffer.nbytes < nbytes:
            buffer = self._scratch[name] = self.device.empty(nbytes, label=name)
        return buffer
