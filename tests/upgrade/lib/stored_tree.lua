-- What the files in ../format1 have under the datacenter's key "stored".
local rows, deep = {}, "bottom"
for id = 1, 20 do
    rows[id] = { id = id, name = "item" .. id, tags = { id, id / 4 } }
end
for _ = 1, 150 do
    deep = { deep }
end

return {
    rows = rows,
    deep = deep,
    holes = { 1, nil, 3, [100] = 4 },
    empty = {},
    keys = { [true] = false, [-1] = math.mininteger, [0.5] = 2.0, ["\0\255"] = "\0\255", [1 << 40] = "" },
    long = ("text"):rep(100),
    count = 2,
}
