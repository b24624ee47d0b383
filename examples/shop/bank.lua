-- Keeps the accounts. Every node reaches it as BANK.
local skynet = require "skynet"
require "skynet.manager"

local balances = {}
local commands = {}

function commands.balance(customer)
    return balances[customer] or 0
end

function commands.deposit(customer, amount)
    balances[customer] = commands.balance(customer) + amount
    return balances[customer]
end

--- The error reaches the caller, on whichever node that is.
function commands.charge(customer, amount)
    if commands.balance(customer) < amount then
        error(("%s cannot pay %d"):format(customer, amount))
    end
    return commands.deposit(customer, -amount)
end

skynet.start(function()
    skynet.dispatch("lua", function(_, _, command, ...)
        skynet.retpack(commands[command](...))
    end)
    skynet.register "BANK"
end)
