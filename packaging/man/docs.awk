# SPDX-License-Identifier: MIT
# Fits a page of docs/ to a terminal: its title becomes a section, and each row of a table becomes
# a term with its definition.

function split_row(cells,    count, i) {
	gsub(/\\\|/, "\001")
	count = split($0, cells, / *\| */) - 1
	for (i = 2; i <= count; i++)
		gsub(/\001/, "|", cells[i])
	return count
}

# Any other cell needs its column's title beside it.
function is_prose(column) {
	return count == 3 || titles[column] ~ /^(cause|does|meaning)$/ || (column == count && cells[column] ~ /\.$/)
}

NR == 1 { print toupper($0); next }
/^## / { for_developers = /^## Adding / }
for_developers || /^!\[/ { next }
!/^\|/ { in_table = 0; print; next }
!in_table { in_table = 1; split_row(titles); getline; next }
{
	count = split_row(cells)
	# A row with no first cell goes on from the one above.
	printf "%s", cells[2] == "" ? ":" : cells[2] "\n:"
	for (i = 3; i <= count; i++)
		if (cells[i] != "")
			printf " %s", is_prose(i) ? cells[i] : "(" titles[i] ": " cells[i] ")"
	printf "\n\n"
}
