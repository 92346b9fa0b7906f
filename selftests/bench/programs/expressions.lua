-- SPDX-License-Identifier: MIT
-- Computer algebra: builds expression trees, differentiates them and prints them.
local function build(depth, n)
	if depth == 0 then
		return n % 3 == 0 and { op = "x" } or { op = "number", value = n % 100 }
	end
	return { op = n % 2 == 0 and "+" or "*", build(depth - 1, n * 3 % 1009), build(depth - 1, n + 7) }
end

local function derive(e)
	if e.op == "+" then
		return { op = "+", derive(e[1]), derive(e[2]) }
	elseif e.op == "*" then
		return { op = "+", { op = "*", derive(e[1]), e[2] }, { op = "*", e[1], derive(e[2]) } }
	end
	return { op = "number", value = e.op == "x" and 1 or 0 }
end

local function show(e)
	if e[1] then
		return "(" .. show(e[1]) .. " " .. e.op .. " " .. show(e[2]) .. ")"
	end
	return e.value and tostring(e.value) or e.op
end

local recent, total = {}, 0
for n = 1, 500 do
	local derivative = derive(build(6 + n % 5, n))
	recent[n % 100 + 1] = derivative
	total = total + #show(derivative)
end
print(total)
