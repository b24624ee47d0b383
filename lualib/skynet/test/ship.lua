--- Copies values to another service or node, functions and their upvalues included. A loaded
--- module, or a function in one, goes by name. An object whose metatable has `__ship` goes as what
--- that returns. Both ends are the same executable, which is what makes bytecode safe to pass.
local ship = {}

--- A global that is written in Lua is the program's own, and the other side does not have it.
local function goes_by_name(module, value)
    if type(value) ~= "function" then
        return type(value) == "userdata"
    end
    return module ~= _G or debug.getinfo(value, "S").what == "C"
end

local function index_modules()
    local names = {}
    for name, module in pairs(package.loaded) do
        for field, value in next, type(module) == "table" and module or {} do
            if type(field) == "string" and goes_by_name(module, value) then
                names[value] = { name, field }
            end
        end
    end
    for name, module in pairs(package.loaded) do
        -- Of two names for one table, the longer has added to it, as skynet.manager does.
        local other = names[module] and names[module][2] == "" and names[module][1] or ""
        if (type(module) == "table" or type(module) == "function") and #name > #other then
            names[module] = { name, "" }
        end
    end
    names[_G] = { "_G", "" }
    return names
end

---@return string
function ship.pack(...)
    local parts, numbers, count, cells, modules = {}, {}, 0, {}, nil
    local put

    local function emit(format, ...)
        parts[#parts + 1] = string.pack(format, ...)
    end

    local function put_table(value, where)
        emit("c1", "t")
        for key, item in next, value do
            put(key, where)
            put(item, where)
        end
        put(nil)
        put(debug.getmetatable(value), where)
    end

    local function put_function(value)
        local upvalues = debug.getinfo(value, "u").nups
        emit("c1s4B", "f", string.dump(value), upvalues)
        for index = 1, upvalues do
            local id = debug.upvalueid(value, index)
            if cells[id] then
                emit("c1I4B", "j", table.unpack(cells[id]))
            else
                cells[id] = { numbers[value], index }
                local name, item = debug.getupvalue(value, index)
                put(item, "the variable " .. name)
            end
        end
    end

    local function put_object(value, where)
        modules = modules or index_modules()
        local kind, metatable = type(value), debug.getmetatable(value)
        if numbers[value] then
            emit("c1I4", "r", numbers[value])
        elseif modules[value] then
            emit("c1zz", "m", table.unpack(modules[value]))
        elseif metatable and rawget(metatable, "__ship") then
            put(metatable.__ship(value), where)
        elseif kind == "table" or kind == "function" and debug.getinfo(value, "S").what ~= "C" then
            count = count + 1
            numbers[value] = count
            local put_contents = kind == "table" and put_table or put_function
            put_contents(value, where)
        else
            error(("%s holds a %s, which cannot go to another service"):format(
                where, kind == "function" and "C function" or kind), 0)
        end
    end

    function put(value, where)
        local kind = math.type(value) or type(value)
        if kind == "nil" or kind == "boolean" then
            emit("c1", value == nil and "-" or value and "1" or "0")
        elseif kind == "integer" then
            emit("c1j", "i", value)
        elseif kind == "float" then
            emit("c1n", "n", value)
        elseif kind == "string" then
            emit("c1s4", "s", value)
        else
            put_object(value, where)
        end
    end

    local values = table.pack(...)
    emit("I4", values.n)
    for i = 1, values.n do
        put(values[i], "value " .. i)
    end
    return table.concat(parts)
end

---@async
---@param bytes string
---@return any ...
function ship.unpack(bytes)
    local at, objects, readers = 1, {}, {}

    local function read(format)
        local value
        value, at = string.unpack(format, bytes, at)
        return value
    end

    local function get()
        return readers[read "c1"]()
    end

    readers["-"] = function() return nil end
    readers["0"] = function() return false end
    readers["1"] = function() return true end
    function readers.i() return read "j" end
    function readers.n() return read "n" end
    function readers.s() return read "s4" end
    function readers.r() return objects[read "I4"] end

    function readers.m()
        local name, field = read "z", read "z"
        local module = name == "_G" and _G or require(name)
        return field == "" and module or module[field]
    end

    function readers.t()
        local result = {}
        objects[#objects + 1] = result
        for key in get do
            result[key] = get()
        end
        return setmetatable(result, get())
    end

    function readers.f()
        local result = assert(load(read "s4", nil, "b"))
        objects[#objects + 1] = result
        for index = 1, read "B" do
            if bytes:sub(at, at) == "j" then
                at = at + 1
                debug.upvaluejoin(result, index, objects[read "I4"], read "B")
            else
                debug.setupvalue(result, index, get())
            end
        end
        return result
    end

    local values, count = {}, read "I4"
    for i = 1, count do
        values[i] = get()
    end
    return table.unpack(values, 1, count)
end

return ship
