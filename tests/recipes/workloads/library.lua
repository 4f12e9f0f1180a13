local lines = {}
local function say(...)
  local words = table.pack(...)
  for i = 1, words.n do words[i] = tostring(words[i]):gsub("0x%x+", "ADDRESS") end
  lines[#lines + 1] = table.concat(words, " ")
end

-- Every library function's name, and what the harmless ones say to wrong arguments.
for _, library in ipairs { "_G", "coroutine", "debug", "io", "math", "os", "package", "string", "table", "utf8" } do
  local names = {}
  for name in pairs(_G[library]) do names[#names + 1] = name end
  table.sort(names)
  say(library, table.concat(names, ","))
  for _, name in ipairs(names) do
    if ("coroutine math string table utf8"):find(library) and not name:find("random") and name ~= "yield" then
      say(name, pcall(_G[library][name], false))
      say(name, pcall(_G[library][name], 0.75, 2))
    end
  end
end

for _, source in ipairs {
  "x = = 1", "goto nowhere", "break", "for i = 1 do end", "x = 'open", "x = [[open", "x = 0x", "x = '\\q'", "if x then",
  "local a <const> = 1; a = 2", "local a <odd> = 1", "::a:: ::a::", "return {} + 1", "return #5", "return 1 // 0",
  "return 1 % 0", "return {} < {}", "return 'a' .. {}", "return 1.5 | 1", "undefined()", "local t = {}; t[nil] = 1",
  "for i = 1, 2, 0 do end", "return ('x'):rep(3):find('[a')", "return ('x'):gsub('x', '%2')", "return ('%y'):format(1)",
  "return ('%5.2f %q %x %g'):format(math.pi, 'a\\n', 255, 1e100)", "return string.pack('i17', 1)",
  "return os.date('!%A %B %c', 86400 * 365)", "return os.time {}", "return utf8.codepoint('\\xff')",
  "return setmetatable({}, { __index = function(_, key) return key end, __add = rawequal }).field",
  "return coroutine.wrap(function() coroutine.yield(coroutine.status(coroutine.running())) end)()",
} do
  local chunk, problem = load(source)
  if chunk then say(pcall(chunk)) else say(problem) end
end
return table.concat(lines, "\n")
