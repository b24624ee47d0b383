--- Compares two versions of a file, and says in plain data how to get a service from one to the
--- other. The new file's top level is never run, so nothing that it does is done twice.
local match = require "skynet.operate.reload.match"
local outline = require "skynet.operate.reload.outline"

local RENAMED = "'%s' is new and '%s' is gone, so its state would be lost; "
    .. "keep the old name, or add and remove in two reloads"

---@class skynet.reload.Plan
---@field id integer no other plan on this node has the same
---@field path string
---@field old table<integer, skynet.reload.Old[]> the old functions, by their last line
---@field new table<string, skynet.reload.New> by key
---@field chunks table<integer, string> each returns a list of functions that make new ones
---@field recipes table<string, { text: string?, func: string?, requires: boolean? }> by variable
---@field locals_of_calls table<string, true> variables of which each call has its own
---@field constants table<string, string> the new value's text, by variable
---@field additions { func: string, base: string?, names: (string|number)[] }[]
---@field newcomers string[] the new functions at the top of the file
---@field notes string[]

---@class skynet.reload.Old
---@field key string
---@field lines integer[]
---@field parameters integer
---@field uses table<string, string> variables' keys by name
---@field holder string? the variable whose table has it as the field `field`
---@field field string|number|nil

---@class skynet.reload.New
---@field chunk? integer
---@field place? integer in that chunk's list
---@field uses table<string, string>
---@field is_changed boolean

---@param func skynet.reload.Function
---@return table<string, string>
local function keys_used_by(func)
    local keys = {}
    for name, variable in pairs(func.uses) do
        keys[name] = variable.key
    end
    return keys
end

--- Lua puts a constant's value in the code, so there is no upvalue to take over.
---@param func skynet.reload.Function
---@return string on one line
local function declarations_for(func)
    local declarations = {}
    for name, variable in pairs(func.uses) do
        local value = variable.is_const and variable.value
        declarations[#declarations + 1] = value
                and value.kind == "constant"
                and not value.text:find "\n"
                and ("local %s <const> = %s;"):format(name, value.text)
            or ("local %s;"):format(name)
    end
    table.sort(declarations)
    return table.concat(declarations, " ")
end

--- Writes each function at its own line, for error messages, with upvalues of its own. Those at one
--- depth cannot overlap, so they share a chunk. The unchanged, which are seldom needed, are apart.
---@param plan skynet.reload.Plan
---@param functions skynet.reload.Function[]
local function write_chunks(plan, functions)
    local chunks, depths = {}, {}
    for _, func in ipairs(functions) do
        local new = plan.new[func.key]
        depths[func] = (depths[func.owner] or 0) + 1
        new.chunk = 2 * depths[func] + (new.is_changed and 1 or 0)
        local chunk = chunks[new.chunk] or { line = 1 }
        chunk[#chunk + 1] = ("%sfunction() %s return function%s end,"):format(
            ("\n"):rep(func.lines[2] - chunk.line), declarations_for(func), func.body)
        chunks[new.chunk], chunk.line, new.place = chunk, func.lines[3], #chunk
    end
    for number, chunk in pairs(chunks) do
        plan.chunks[number] = "return {" .. table.concat(chunk) .. "}"
    end
end

---@param plan skynet.reload.Plan
---@param before skynet.reload.Outline
---@param after skynet.reload.Outline
---@param earlier table<string, skynet.reload.Function>
local function compare_functions(plan, before, after, earlier)
    for _, func in ipairs(before.functions) do
        local home = func.home and func.home.base and #func.home.names == 1 and func.home or nil
        plan.old[func.lines[3]] = plan.old[func.lines[3]] or {}
        table.insert(plan.old[func.lines[3]], {
            key = earlier[func.key] and func.key or func.key .. " (old)",
            lines = func.lines,
            parameters = func.parameters,
            uses = keys_used_by(func),
            holder = home and home.base.key,
            field = home and home.names[1],
        })
    end
    for _, func in ipairs(after.functions) do
        local old = earlier[func.key]
        plan.new[func.key] = {
            uses = keys_used_by(func),
            is_changed = not old
                or old.body ~= func.body
                or old.lines[2] ~= func.lines[2]
                or declarations_for(old) ~= declarations_for(func),
        }
        local home = func.home
        if not before.counts[func.family] and not func.owner then
            table.insert(plan.newcomers, func.key)
        end
        if not before.counts[func.family] and home and home.kind == "name" and #home.names > 0 then
            table.insert(
                plan.additions,
                { func = func.key, base = home.base and home.base.key, names = home.names }
            )
        end
    end
end

---@param variables skynet.reload.Variable[]
---@return table<string, skynet.reload.Variable>
local function by_key(variables)
    local found = {}
    for _, variable in ipairs(variables) do
        found[variable.key] = variable
    end
    return found
end

--- A variable that holds state, and has left the file, may be what a new one is meant to be.
---@param before table<string, skynet.reload.Variable>
---@param after table<string, skynet.reload.Variable>
---@return string?
local function lost_state(before, after)
    for key, variable in pairs(before) do
        local kind = variable.value and variable.value.kind
        local is_fixed = not variable.is_assigned
            and (kind == "constant" or kind == "require" or kind == "function")
        if variable.is_captured and not variable.owner and not is_fixed and not after[key] then
            return variable.name
        end
    end
end

---@param plan skynet.reload.Plan
---@param before table<string, skynet.reload.Variable>
---@param after table<string, skynet.reload.Variable>
local function compare_variables(plan, before, after)
    local lost = lost_state(before, after)
    for key, variable in pairs(after) do
        local old, value = before[key], variable.value or {}
        local was_fixed = not old
            or not old.is_assigned and old.value and old.value.kind == value.kind
        local is_state = value.kind == "table" or variable.is_assigned
        if not variable.is_captured and value.kind ~= "table" then
            value = {}
        elseif not old and is_state and lost and variable.is_captured and not variable.owner then
            error(RENAMED:format(variable.name, lost), 0)
        end
        plan.locals_of_calls[key] = variable.owner and true or nil
        local is_whole = not variable.is_assigned_by_owner
            and (value.kind ~= "table" or not old and variable.owner_uses == 0)
        if is_whole and was_fixed and value.func then
            plan.recipes[key] = { func = value.func.key }
        elseif is_whole and was_fixed and value.text then
            plan.recipes[key] = { text = value.text, requires = value.kind == "require" }
        end
        local old_text = old and old.value and old.value.written
        if value.written and old_text and value.written ~= old_text then
            if value.kind == "constant" and was_fixed and not variable.is_assigned then
                plan.constants[key] = value.text
            else
                table.insert(plan.notes, ("'%s' keeps its present value"):format(variable.name))
            end
        end
    end
end

---@param plan skynet.reload.Plan
---@param before skynet.reload.Outline
---@param after skynet.reload.Outline
local function compare_actions(plan, before, after)
    for text, line in pairs(after.actions) do
        if not before.actions[text] then
            table.insert(plan.notes, ("the new statement at line %d is not run"):format(line))
        end
    end
end

local last_id = 0

--- Raises with the reason when there can be no plan.
---@param path string
---@param old_text string
---@param new_text string
---@return skynet.reload.Plan
return function(path, old_text, new_text)
    local before, after = outline(old_text), outline(new_text)
    last_id = last_id + 1
    local plan = {
        id = last_id,
        path = path,
        old = {},
        new = {},
        chunks = {},
        recipes = {},
        locals_of_calls = {},
        constants = {},
        additions = {},
        newcomers = {},
        notes = {},
    }
    compare_functions(plan, before, after, match(before, after))
    compare_variables(plan, by_key(before.variables), by_key(after.variables))
    compare_actions(plan, before, after)
    write_chunks(plan, after.functions)
    return plan
end
