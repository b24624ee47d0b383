local tables = {}

--- Rows like those of a game's item table, each about 60 bytes packed plus `padding`.
function tables.items(count, padding)
    local rows, text = {}, ("."):rep(padding or 0)
    for id = 1, count do
        rows[id] = { price = id, name = "item" .. id, text = text, stats = { attack = id % 97 } }
    end
    return rows
end

function tables.heap_bytes()
    collectgarbage()
    return collectgarbage "count" * 1024
end

--- The size of a proof: small in the suite, and as promised with FULL_SIZE=1.
function tables.size(small, full)
    return os.getenv "FULL_SIZE" and full or small
end

return tables
