import { requireFromCorpus, getErrorMessage, repeat } from "./support.mjs";

export const load = (path) => new (requireFromCorpus("wasmoon").LuaFactory)(path);

/** Chunks that each return a string. None depends on the order of `pairs`, which Lua seeds from the clock. */
export function generateChunks(random) {
  const text = repeat(400, () => random.drawWord()).join(" ");
  return {
    sieve: `local composite, primes = {}, {}
      for n = 2, ${random.drawBetween(20000, 30000)} do
        if not composite[n] then primes[#primes + 1] = n; for m = n * n, 30000, n do composite[m] = true end end
      end
      return table.concat(primes, ",", #primes - 50)`,
    sorting: `math.randomseed(${random.drawBelow(1e6)})
      local runs = {}
      for run = 1, 30 do
        local items = {}
        for i = 1, 90 do items[i] = { key = math.random(1000), id = i } end
        table.sort(items, function(a, b) return a.key < b.key or a.key == b.key and a.id > b.id end)
        table.insert(runs, 1, table.remove(items, 45).id)
      end
      return table.concat(runs, " ")`,
    patterns: `local text, counts, words = "${text}", {}, {}
      for word in text:gmatch("%a+") do
        if not counts[word] then words[#words + 1] = word end
        counts[word] = (counts[word] or 0) + 1
      end
      local swapped = text:gsub("(%w+) (%w+)", "%2 %1"):gsub("%f[%w]%l", string.upper):gsub("[aeiou]+", { a = "4", e = "3" })
      return ("%5d %q %s %s"):format(#words, words[7], swapped:reverse(), text:find("k.-z"))`,
    floats: `local x, y, z, out = ${random.drawBetween(1, 99) / 10}, 1.0, 1.0, {}
      for step = 1, 8000 do
        x, y, z = x + (y - x) / 20, y + (x * (28 - z) - y) / 200, z + (x * y - 8 / 3 * z) / 200
        if step % 400 == 0 then
          out[#out + 1] = ("%.12g %a %e %s"):format(math.sin(x), y % 3, math.log(z) ^ 1.5, math.atan(y, x) // 0.1)
        end
      end
      return table.concat(out, ";")`,
    bits: `local hash, out = ${random.drawBelow(1e9)}, {}
      for i = 1, 20000 do hash = (hash ~ i) * 0x100000001b3; hash = hash ~ hash >> 29 | i // 7 & 3 end
      for _, code in utf8.codes(utf8.char(hash & 0x7ff, 0x20ac, 0x1f600)) do out[#out + 1] = code end
      return table.concat(out, " ") .. table.concat({ string.unpack("<I2i3s1", string.pack(">i5s1", hash >> 30, "tint")) }, " ")`,
    objects: `local Vector = {}
      local function vector(x, y) return setmetatable({ x = x, y = y }, Vector) end
      Vector.__index = Vector
      Vector.__add = function(a, b) return vector(a.x + b.x, a.y + b.y) end
      Vector.__tostring = function(v) return "(" .. v.x .. ", " .. v.y .. ")" end
      function Vector:turned() return vector(-self.y, self.x) end
      local at = vector(0, 0)
      for i = 1, 6000 do at = at:turned() + vector(i % ${random.drawBetween(3, 50)}, 1) end
      collectgarbage()
      return tostring(at)`,
    coroutines: `local function walk(depth, label)
        if depth == 0 then return coroutine.yield(label) end
        walk(depth - 1, label * 2); walk(depth - 1, label * 3 + 1)
      end
      local out = {}
      for label in coroutine.wrap(function() walk(4, ${random.drawBelow(99)}) end) do
        local guard <close> = setmetatable({}, { __close = function() out[#out + 1] = "|" end })
        out[#out + 1] = select(2, pcall(function() return label % 2 == 0 and label or label + {} end))
      end
      return table.concat(out)`,
    compiler: `local source = { "local sum = 0" }
      for i = 1, 300 do
        source[i + 1] = ("do local v = %d; if v %% 3 == 0 then goto skip end; sum = sum + v * 0x%x; ::skip:: end"):format(i, i + ${random.drawBelow(99)})
      end
      local dumped = string.dump(assert(load(table.concat(source, "\\n") .. " return sum")))
      return #dumped .. " " .. load(dumped, "dumped", "b")()`,
  };
}

export async function* runWorkload(factory, random) {
  const lua = await factory.createEngine();
  for (const [label, chunk] of Object.entries(generateChunks(random))) yield [label, lua.doStringSync(chunk)];
  lua.global.set("word", () => random.drawWord());
  yield ["callback", lua.doStringSync("return { word():rep(3, '-'), #word() }")];
  for (const chunk of ["return 1 +", "return #nil"]) yield [chunk, await getErrorMessage(() => lua.doStringSync(chunk))];
  lua.global.close();
}
