--- Tells which functions and variables of a file's new version are those of its old one.

local UNCLEAR = "several variables are named '%s', and the new file has functions share them in "
    .. "another way; give the new one another name"

---@param before skynet.reload.Outline
---@param after skynet.reload.Outline
---@return table<string, skynet.reload.Function> earlier by key
local function match_functions(before, after)
    local earlier = {}
    for _, func in ipairs(before.functions) do
        -- Namesakes are told apart by their order, which means nothing once one has come or gone.
        local is_sure = before.counts[func.family] == after.counts[func.family]
            and (not func.owner or earlier[func.owner.key] ~= nil)
        earlier[func.key] = is_sure and func or nil
    end
    return earlier
end

--- Pairs the variables that one function uses, or is stored in, in both versions.
---@param after skynet.reload.Outline
---@param earlier table<string, skynet.reload.Function>
---@return table<skynet.reload.Variable, skynet.reload.Variable> partners both ways
local function pair_by_users(after, earlier)
    local partners = {}
    local function pair(old, new)
        if not old or not new or old.family ~= new.family then
            return
        elseif (partners[old] or new) == new and (partners[new] or old) == old then
            partners[old], partners[new] = new, old
        elseif not new.value or new.value.kind ~= "require" then
            error(UNCLEAR:format(new.name), 0)
        end
    end
    for _, func in ipairs(after.functions) do
        local old = earlier[func.key]
        for name, variable in pairs(old and func.uses or {}) do
            pair(old.uses[name], variable)
        end
        pair(old and old.home and old.home.base, func.home and func.home.base)
    end
    return partners
end

---@param outline skynet.reload.Outline
---@param partners table<skynet.reload.Variable, skynet.reload.Variable>
---@return table<string, skynet.reload.Variable[]> by family, in the file's order
local function unpaired(outline, partners)
    local families = {}
    for _, variable in ipairs(outline.variables) do
        if not partners[variable] then
            families[variable.family] = families[variable.family] or {}
            table.insert(families[variable.family], variable)
        end
    end
    return families
end

--- Namesakes are numbered by their order, so an edit could hand one the state of another. Each new
--- variable gets the key of the old one that it is, or else a key that no old one has.
---@param before skynet.reload.Outline
---@param after skynet.reload.Outline
---@param earlier table<string, skynet.reload.Function>
local function match_variables(before, after, earlier)
    local partners = pair_by_users(after, earlier)
    local left_over = unpaired(before, partners)
    for family, variables in pairs(unpaired(after, partners)) do
        local old = left_over[family] or {}
        for i, variable in ipairs(variables) do
            if #old == #variables then
                partners[variable] = old[i]
            else
                variable.key = ("%s#%d"):format(family, (before.counts[family] or 0) + i)
                -- It may be one of the old ones, so it cannot be made afresh.
                variable.value = not old[1] and variable.value or nil
            end
        end
    end
    for _, variable in ipairs(after.variables) do
        variable.key = (partners[variable] or variable).key
    end
end

--- Changes the keys of `after`'s variables. Raises when they cannot be matched.
---@param before skynet.reload.Outline
---@param after skynet.reload.Outline
---@return table<string, skynet.reload.Function> earlier the old functions that go on, by key
return function(before, after)
    local earlier = match_functions(before, after)
    match_variables(before, after, earlier)
    return earlier
end
