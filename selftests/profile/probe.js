// SPDX-License-Identifier: MIT
// Appended to a report by page_test.sh. Operates the page, and replaces it with the observations.
{
	const selectAll = selector => [...document.querySelectorAll(selector)];
	const select = selector => document.querySelector(selector);
	const getTexts = selector => selectAll(selector).map(element => element.textContent);
	const getWidth = bar => Math.round(100 * bar.offsetWidth / select("#flame").clientWidth);
	const listBars = () => selectAll("#flame button").filter(bar => bar.textContent)
		.map(bar => `${bar.textContent}=${getWidth(bar)}`).join(" ");
	const listRows = id => selectAll(`${id} tr`).map(tr => [...tr.cells].map(td => td.textContent).join("|")).join(";");
	const listHeights = () => ["live", "rss"].map(id => `${id}=${Math.round(100 * select(`#${id}`).getBBox().height)}`).join(" ");
	const lines = [];

	lines.push(`title: ${document.title}`, `totals: ${getTexts("nav b").join(";")}`);
	lines.push(`view: ${getTexts("nav [aria-pressed=true]")}`, `pruned: ${getTexts("#pruned")}`);
	lines.push(`time: ${select("#live").getBoundingClientRect().height > 100} ${getTexts("#readout")}`);
	lines.push(`sites: ${listRows("#sites")}`, `sizes: ${listRows("#sizes")}`);
	lines.push(`bars: ${listBars()}`, `grown: ${getTexts("#flame .grown")}`);

	select("#flame").scrollTop = select("#flame").scrollHeight;
	select("#flame").dispatchEvent(new Event("scroll"));
	lines.push(`last row: ${getTexts("#flame div:last-child")}`);
	select("#flame").scrollTop = 0;

	const heightsWithRss = listHeights();
	select("#show-rss").click();
	lines.push(`heights: ${heightsWithRss}, then ${listHeights()}`);

	selectAll("#flame button").at(-1).click();
	lines.push(`zoomed: ${listBars()}`);
	document.dispatchEvent(new KeyboardEvent("keydown", { key: "Escape" }));
	select("#search").value = "ORDERS";
	select("#search").dispatchEvent(new Event("input"));
	lines.push(`found: ${getTexts(".match")} ${getTexts("#matched")}`);

	selectAll("nav button").find(button => button.textContent.startsWith("Live"))?.click();
	select("#invert").click();
	lines.push(`live, inverted: ${listBars()}`);
	lines.push(`foreign: ${selectAll("img").length} ${selectAll("script").length} ${performance.getEntriesByType("resource").length}`);
	document.documentElement.textContent = `\n${lines.join("\n")}\n`;
}
