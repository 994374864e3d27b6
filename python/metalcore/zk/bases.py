"""Points that serve many multi-scalar multiplications."""

from metalcore.runtime import checks
from metalcore.zk import integers, msm
from metalcore.zk.elements import LONGEST, Elements, allocate, expect
from metalcore.zk.field import Scalars
from metalcore.zk.group import PointArray

__all__ = ["FixedBases"]


class FixedBases:
    """Points, with as many of their multiples by powers of two as help and fit in `table_bytes`.

    Each sum has `width` terms: by default, one for every point. Making a table takes about as long
    as fifteen sums over all the points. The points themselves do not count towards its size.
    """

    def __init__(self, points: PointArray, table_bytes: int, width: int | None = None) -> None:
        if not isinstance(points, PointArray):
            raise TypeError(f"FixedBases: expected an array of points, got {type(points).__name__}")
        table_bytes = checks.count("FixedBases", "table_bytes", table_bytes)
        count, size = len(points), points.buffer.nbytes
        self.width = count if width is None else checks.count("FixedBases", "width", width)
        if not count or not self.width or count % self.width:
            raise ValueError(
                f"FixedBases: expected some points and a width that divides their count, "
                f"got {count} and {self.width}"
            )
        group = points.kind
        most = min(1 + table_bytes // size, LONGEST // count)
        self._windows = windows = msm.choose_windows(group, self.width, most)
        self._table = points
        if windows.copies > 1:
            table = allocate(points.device, windows.copies * count, group.itemsize)
            for copy in range(windows.copies):
                if copy:
                    points = group._double(points, windows.bits * windows.sets)
                points.buffer.copy_to(table.slice(copy * size, size))
            self._table = PointArray(group, table)
        self.table_bytes = (windows.copies - 1) * size
        """What the multiples take."""

    @property
    def points(self) -> PointArray:
        """The points, as they were given."""
        return self._table[: len(self._table) // self._windows.copies]

    def msm(self, scalars: Scalars) -> PointArray:
        """A sum for each `width` scalars. After the last point, the scalars begin at the first."""
        operation, field, device = "FixedBases.msm", self._table.kind._scalar, self._table.device
        if not isinstance(scalars, Elements):
            scalars = field.array(integers.items(operation, scalars, "integers"), device)
        expect(operation, scalars, field, device)
        if len(scalars) % self.width:
            raise ValueError(
                f"{operation}: expected a multiple of {self.width} scalars, got {len(scalars)}"
            )
        plain = field._decode(scalars.buffer)
        return msm.sums_of_products(plain, self._table, self._windows, self.width)

    def __repr__(self) -> str:
        return f"<FixedBases of {self.points!r}, with a table of {self.table_bytes} bytes>"
