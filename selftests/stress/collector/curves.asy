// SPDX-License-Identifier: MIT
// Builds and intersects many paths, and keeps some of them. It draws nothing, so it needs no TeX.
path[] kept;
real total = 0;

for (int i = 0; i < 6000; ++i) {
	guide curve;
	for (int j = 0; j < 24; ++j)
		curve = curve .. (1 + (i * j % 17) / 40) * dir(15 * j);
	path closed = rotate(i) * (curve .. cycle);
	kept[i % 500] = closed;
	total += intersections(closed, (0, 0) -- 3 * dir(i)).length;
	total += split(string(point(kept[i % 7 % kept.length], 3).x), ".").length;
	if (i % 500 == 499)
		write(i, total, arclength(kept[i % 499]));
}
