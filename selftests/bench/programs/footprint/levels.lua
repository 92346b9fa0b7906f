-- SPDX-License-Identifier: MIT
-- A game server: loads and plays levels, and keeps the items that the player collects.
math.randomseed(1)
local inventory = {}

local function load_level(level, entity_count)
  local entities = {}
  for index = 1, entity_count do
    entities[index] = {
      name = ("entity-%d-%d"):format(level, index),
      position = { x = math.random(1000), y = math.random(1000) },
      item = { value = math.random(100), description = ("rune "):rep(math.random(60)) .. index },
      path = {},
    }
  end
  return entities
end

local function play_level(entities)
  for _ = 1, 3 do
    for _, entity in ipairs(entities) do
      local position = entity.position
      local dx, dy = math.random(-5, 5), math.random(-5, 5)
      entity.position = { x = position.x + dx, y = position.y + dy }
      table.insert(entity.path, entity.position.x)
    end
  end
  for _, entity in ipairs(entities) do
    if math.random(50) == 1 then
      table.insert(inventory, entity.item)
    end
  end
end

for level, entity_count in ipairs { 40000, 100000, 30000, 5000 } do
  play_level(load_level(level, entity_count))
  -- Games collect between levels, where the pause is not visible.
  collectgarbage()
end

local total_value = 0
for _, item in ipairs(inventory) do
  total_value = total_value + item.value
end
print(#inventory, total_value)
io.flush()
io.read("a")
