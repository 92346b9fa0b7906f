// SPDX-License-Identifier: MIT
// Renders the report. Names come from other programs, so they enter the page only as text nodes.
"use strict";

// The order of a node's values: enum site_metric, and within each enum unit.
const METRICS = ["peak", "live", "allocated", "pinned"];
const UNITS = ["bytes", "blocks"];
// Fractions of the flame graph's width. Zooming shows what is narrower.
const MIN_BAR_WIDTH = 0.002;
const MIN_LABELED_WIDTH = 0.015;
// From page.css: the height of a row, and a few more rows than the graph's max-height shows.
const ROW_PIXELS = 22;
const FILLED_ROWS = 34;
const MAX_LOCATIONS = 3;
const HINT = "Point at a bar for its values, and click it to zoom in.\nClick a grey one or press Esc to zoom out.";

const $ = id => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const { file, base_file: baseFile, totals } = data;
const hasErrorBounds = totals.growth?.error_bytes !== undefined;
const isSampled = [file, baseFile].some(each => each && each.interval_bytes !== 1);

// `metric` gives the widths in the flame graph.
const VIEWS = [
	{ key: "growth", metric: "live", title: "Growth", sitesTitle: "What has grown or shrunk",
		explanation: "Bars are as wide as what is live now. Red ones have grown and green ones have shrunk" +
			(isSampled && hasErrorBounds ? "; ~ and beige mark a change within the sampling error." : ".") +
			(data.same_session ? " The red line in the timeline is the older profile." : "") +
			(hasErrorBounds ? "" : " The sampling error is unknown: a profile does not state its interval.") },
	{ key: "peak", metric: "peak", title: "At the peak" },
	{ key: "live", metric: "live", title: "Live at the end" },
	{ key: "allocated", metric: "allocated", title: "Allocated in all" },
	{ key: "pinned", metric: "pinned", title: "Free but pinned", sitesTitle: "What pins free memory",
		explanation: "A page that holds one live block cannot be released. " +
			"This view charges the free bytes in such pages to the sites of their live blocks." },
].filter(({ key }) => totals[key]);
const INITIAL_VIEWS = { comparison: "growth", fragmentation: "pinned" };

const trees = new Map();
const nodeOfBar = new WeakMap();
let view = VIEWS.find(({ key }) => key === INITIAL_VIEWS[data.report]) ?? VIEWS[0];
let zoomedNode;

function createElement(tag, properties, ...children) {
	const element = Object.assign(document.createElement(tag), properties);
	element.append(...children);
	return element;
}

function formatSize(bytes) {
	const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
	let unit = 0;
	for (; bytes >= 1023.95; bytes /= 1024)
		unit++;
	return `${unit ? bytes.toFixed(1) : Math.round(bytes)} ${units[unit]}`;
}

const formatCount = number => number === undefined ? "–" : Math.round(number).toLocaleString("en-US");
const formatBlocks = number => `${formatCount(number)} block${number === 1 ? "" : "s"}`;
const formatPercent = share => `${(100 * (share || 0)).toFixed(1)}%`;
const formatError = growth => hasErrorBounds ? `± ${formatSize(growth.error_bytes)}` : "–";
const formatLocation = frame => frame.line ? `${frame.file}:${frame.line}` : frame.file ?? frame.address ?? "";

function classifyGrowth({ bytes, error_bytes: errorBytes = 0 }) {
	if (Math.abs(bytes) <= errorBytes)
		return "insignificant";
	return bytes > 0 ? "grown" : "shrunk";
}

function formatGrowth(growth) {
	if (!growth.bytes)
		return formatSize(0);
	return (classifyGrowth(growth) === "insignificant" ? "~\u202f" : "") + (growth.bytes > 0 ? "+" : "−") +
		formatSize(Math.abs(growth.bytes));
}

function formatTime(time) {
	if (file.time_unit === "events")
		return `${formatCount(time)} events`;
	return file.duration < 2000 ? `${formatCount(time)} ms` : `${(time / 1000).toFixed(1)} s`;
}

const hasBlocks = () => view.key !== "growth" && totals[view.metric].blocks !== undefined;
const getUnit = () => hasBlocks() ? $("unit").value : "bytes";
const getTotal = () => totals[view.metric][getUnit()];
const getValueIndex = unit => METRICS.indexOf(view.metric) * UNITS.length + UNITS.indexOf(unit);

// The timeline

function drawTimeline() {
	const series = [["live", file.timeline], ["rss", $("show-rss").checked && file.rss]].filter(([, each]) => each);
	const getMaximum = ({ bytes }) => bytes.reduce((a, b) => Math.max(a, b), 0);
	const maximum = Math.max(0, ...series.map(([, each]) => getMaximum(each)));
	const endTime = Math.max(file.duration, ...series.map(([, { step, bytes }]) => (bytes.length - 1) * step + 1));
	const createLabel = text => createElement("span", {}, text);
	const moveCursor = time => {
		const values = series.map(([id, { step, bytes }]) =>
			formatSize(bytes[Math.min(Math.floor(time / step), bytes.length - 1)]) +
			(file.rss ? (id === "rss" ? " RSS" : " live") : ""));
		$("cursor").setAttribute("d", `M${time / endTime},0V1`);
		$("readout").textContent = `${values.join(", ")} after ${formatTime(time)}`;
	};

	$("time").hidden = !maximum && !file.rss;
	$("legend").hidden = !file.rss;
	$("rss").removeAttribute("d");
	if (!maximum)
		return;
	for (const [id, { step, bytes }] of series) {
		const getEnd = i => i + 1 < bytes.length ? (i + 1) * step / endTime : 1;
		$(id).setAttribute("d", `M0,1${bytes.map((value, i) => `V${1 - value / maximum}H${getEnd(i)}`).join("")}V1Z`);
	}
	if (data.same_session && baseFile.duration <= endTime)
		$("base-time").setAttribute("d", `M${baseFile.duration / endTime},0V1`);
	$("y-axis").replaceChildren(...[maximum, maximum / 2, 0].map(formatSize).map(createLabel));
	$("x-axis").replaceChildren(...[0, endTime / 2, endTime].map(formatTime).map(createLabel));

	const [, first] = series[0];
	const peakTime = first.bytes.indexOf(getMaximum(first)) * first.step;
	$("timeline").onpointermove = event => {
		const box = $("timeline").getBoundingClientRect();
		moveCursor(endTime * Math.max(0, Math.min((event.clientX - box.left) / box.width, 1)));
	};
	$("timeline").onpointerleave = () => moveCursor(peakTime);
	moveCursor(peakTime);
}

// The flame graph

// Each line is [parent, name, [location...], value..., growth, error]; node 0 is the root.
function parseTree(id) {
	const valueCount = METRICS.length * UNITS.length;
	const root = { name: "all", locations: [], children: [], growth: totals.growth,
		values: METRICS.flatMap(metric => UNITS.map(unit => totals[metric]?.[unit] ?? 0)) };
	const nodes = [root];

	for (const line of $(id).textContent.split("\n").filter(Boolean)) {
		const [parent, name, locations, ...values] = JSON.parse(line);
		const node = { parent: nodes[parent], name: data.strings[name], locations, values, children: [],
			growth: baseFile && { bytes: values[valueCount], error_bytes: values[valueCount + 1] } };
		node.parent.children.push(node);
		nodes.push(node);
	}
	return { root, nodeCount: nodes.length - 1, isComplete: data.complete[id] };
}

function getTree() {
	const id = $("invert").checked ? "bottom-up" : "top-down";
	if (!trees.has(id))
		trees.set(id, parseTree(id));
	return trees.get(id);
}

function getHue(name) {
	let hash = 0;
	for (const character of name)
		hash = (hash * 31 + character.codePointAt(0)) % 9973;
	return 8 + hash % 42;
}

function showDetail(node) {
	const [bytes, blocks] = UNITS.map(unit => node.values[getValueIndex(unit)]);
	const locations = node.locations.map((index, i) => i < MAX_LOCATIONS ? data.strings[index] : "…");
	const amount = `${formatSize(bytes)}${hasBlocks() ? ` in ${formatBlocks(blocks)}` : ""}, ` +
		formatPercent(node.values[getValueIndex(getUnit())] / getTotal());
	const growth = view.key !== "growth" ? [] :
		[`${formatGrowth(node.growth)}${isSampled && hasErrorBounds ? ` ${formatError(node.growth)}` : ""}`];

	$("detail").textContent = `${node.name}\n${[...growth, amount, ...locations].join(" · ")}`;
}

// A stack counts once, at its first matching frame.
function drawMatchedShare(isMatch) {
	const { root, isComplete } = getTree();
	const [bytesIndex, weightIndex] = ["bytes", getUnit()].map(getValueIndex);
	let bytes = 0, weight = 0;

	for (const pending = [...root.children]; pending.length;) {
		const node = pending.pop();
		if (isMatch(node)) {
			bytes += node.values[bytesIndex];
			weight += node.values[weightIndex];
		} else {
			node.children.forEach(child => pending.push(child));
		}
	}
	$("matched").textContent =
		`${isComplete ? "" : "at least "}${formatSize(bytes)} match, ${formatPercent(weight / getTotal())}`;
}

// Returns the rows of the graph, each a list of bars.
function layOutFlame(focus) {
	const weightIndex = getValueIndex(getUnit()), getWeight = node => node.values[weightIndex];
	const rows = [];

	for (let node = focus.parent; node; node = node.parent)
		rows.unshift([{ node, left: 0, width: 1, isAncestor: true }]);
	for (let row = getWeight(focus) ? [{ node: focus, left: 0, width: 1 }] : []; row.length;) {
		rows.push(row);
		row = row.flatMap(({ node: parent, left }) => parent.children
			.filter(node => getWeight(node) >= MIN_BAR_WIDTH * getWeight(focus))
			.sort((a, b) => getWeight(b) - getWeight(a))
			.map(node => {
				const bar = { node, left, width: getWeight(node) / getWeight(focus) };
				left += bar.width;
				return bar;
			}));
	}
	return rows;
}

function createBar({ node, left, width, isAncestor = false }, isMatch) {
	const bar = createElement("button", {});

	if (width < MIN_LABELED_WIDTH)
		bar.ariaLabel = node.name;
	else
		bar.textContent = node.name;
	bar.style.cssText = `left:${100 * left}%;width:${100 * width}%;--hue:${getHue(node.name)}`;
	if (view.key === "growth")
		bar.className = classifyGrowth(node.growth);
	bar.classList.toggle("outer", isAncestor);
	bar.classList.toggle("match", isMatch(node));
	nodeOfBar.set(bar, node);
	return bar;
}

function drawFlame(focus) {
	const flame = $("flame"), query = $("search").value.toLowerCase();
	const isMatch = node => query !== "" && node.name.toLowerCase().includes(query);
	const rows = layOutFlame(focus), elements = rows.map(() => createElement("div", {}));
	// Laying out every bar of a deep graph takes seconds, so rows are filled as they scroll into view.
	const fillVisibleRows = () => {
		const first = Math.floor(flame.scrollTop / ROW_PIXELS);
		for (let i = Math.max(0, first - 1); i < Math.min(first + FILLED_ROWS, rows.length); i++)
			if (!elements[i].firstChild)
				elements[i].append(...rows[i].map(bar => createBar(bar, isMatch)));
	};

	zoomedNode = focus;
	flame.replaceChildren(...elements);
	flame.onscroll = fillVisibleRows;
	fillVisibleRows();
	flame.classList.toggle("searching", query !== "");
	$("detail").textContent = rows.length ? HINT : "This view has no blocks.";
	$("pruned").textContent = getTree().isComplete ? "" :
		`The graph has the ${formatCount(getTree().nodeCount)} largest calls. Smaller ones count in the bar above them.`;
	$("matched").textContent = "";
	if (query)
		drawMatchedShare(isMatch);
}

// The tables

function createShareCell(share) {
	const bar = createElement("div", {}, formatPercent(share));
	bar.style.setProperty("--share", formatPercent(share));
	return createElement("td", { className: "share" }, bar);
}

// Returns [heading, function from a site or size to its cell] for each column but the first.
function getColumns() {
	const createCell = (text, className = "") => createElement("td", { className }, text);
	const createSizeCell = amount => createCell(amount ? formatSize(amount.bytes) : "–");
	const share = ["share", row => createShareCell(row[view.metric][getUnit()] / getTotal())];

	if (view.key === "growth")
		return [["change", row => createCell(formatGrowth(row.growth), classifyGrowth(row.growth))],
			...isSampled ? [["error", row => createCell(formatError(row.growth))]] : [],
			["before", row => createSizeCell(row.base.live)], ["after", row => createSizeCell(row.live)]];
	if (view.key === "pinned")
		return [["pinned", row => createSizeCell(row.pinned)], ["live", row => createSizeCell(row.live)],
			["blocks", row => createCell(formatCount(row.live?.blocks))], share];
	return [["bytes", row => createSizeCell(row[view.metric])],
		["blocks", row => createCell(formatCount(row[view.metric].blocks))], share];
}

function drawTable(id, firstHeading, rows, createLabel) {
	const columns = getColumns();
	const headings = [firstHeading, ...columns.map(([heading]) => heading)];

	$(`${id}-head`).replaceChildren(createElement("tr", {}, ...headings.map(text => createElement("th", {}, text))));
	$(id).replaceChildren();
	for (const row of rows)
		$(id).append(createElement("tr", {}, createLabel(row), ...columns.map(([, createCell]) => createCell(row))));
}

function searchFor(text) {
	$("search").value = text;
	drawFlame(zoomedNode);
	$("search").scrollIntoView({ block: "nearest" });
}

function createSiteLabel({ stack }) {
	const [innermost, ...callers] = stack;
	const title = stack.map(frame => `${frame.function}  ${formatLocation(frame)}`).join("\n");

	return createElement("td", { title, onclick: () => searchFor(innermost.function) },
		createElement("div", {}, innermost.function, createElement("small", {}, formatLocation(innermost))),
		createElement("div", { className: "callers" }, callers.map(frame => `← ${frame.function}`).join(" ")));
}

function drawTables() {
	const rankings = data.rankings[getUnit()], isGrowth = view.key === "growth";
	const sizes = data.sizes.filter(row => isGrowth ? row.growth.bytes : row[view.metric][getUnit()]);

	$("sites-title").textContent = view.sitesTitle ?? "Where it is allocated";
	drawTable("sites", "site", isGrowth ? [...rankings.growth, ...rankings.shrinkage] : rankings[view.key],
		createSiteLabel);
	drawTable("sizes", "up to", sizes, row => createElement("td", {}, formatSize(row.max_bytes).replace(".0", "")));
}

// The page

function drawView() {
	VIEWS.forEach((each, i) => $("views").children[i].ariaPressed = each === view);
	$("explanation").textContent = view.explanation ?? "";
	$("unit").hidden = !hasBlocks();
	drawFlame(getTree().root);
	drawTables();
}

function createViewButton(each) {
	const total = totals[each.key];
	const onclick = () => {
		view = each;
		drawView();
	};
	let value = createElement("b", {}, formatSize(total.bytes));
	let note = total.blocks === undefined ? "" : formatBlocks(total.blocks);

	if (each.key === "growth") {
		value = createElement("b", { className: classifyGrowth(total) }, formatGrowth(total));
		note = `${total.error_bytes ? `${formatError(total)}, ` : ""}from ${formatSize(totals.base.live.bytes)}`;
	}
	return createElement("button", { onclick }, each.title, value, createElement("small", {}, note));
}

function drawHeader() {
	const files = baseFile ? [baseFile, file] : [file];
	const prefixName = (each, text) => baseFile ? `${each.name}: ${text}` : text;

	$("name").textContent = files.map(each => each.name).join(" → ");
	document.title = `${$("name").textContent} · karena report`;
	$("description").textContent = files.map(each => prefixName(each, each.description) +
		(each.interval_bytes === 1 ? "" : "; the figures are estimates from samples")).join("\n");
	$("warning").textContent = files.filter(each => each.warning).map(each => prefixName(each, each.warning)).join("\n");
	$("views").append(...VIEWS.map(createViewButton));
}

const handleBarEvent = handler => event => nodeOfBar.has(event.target) && handler(nodeOfBar.get(event.target));

$("flame").onclick = handleBarEvent(drawFlame);
$("flame").onpointerover = handleBarEvent(showDetail);
$("flame").addEventListener("focusin", handleBarEvent(showDetail));
$("unit").onchange = $("invert").onchange = drawView;
$("show-rss").onchange = drawTimeline;
$("search").oninput = () => drawFlame(zoomedNode);
document.onkeydown = event => {
	if (event.key !== "Escape")
		return;
	$("search").value = "";
	drawView();
};
drawHeader();
drawTimeline();
drawView();
