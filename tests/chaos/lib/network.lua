-- Hosts for a test: a network namespace for each, joined by a bridge in one more. Nothing is
-- added to the machine's own network, and all is removed when the case ends.
local quietly = require "tests.etcd.lib.quietly"
local test = require "skynet.test"

local Network = {}
Network.__index = Network

local function run(command)
    local output, status = quietly(command)
    test.eq(status, 0, table.concat(command, " ") .. ": " .. output)
end

function Network:address(host) -- luacheck: no self
    return "10.0.0." .. host
end

-- The words that run a command on a host.
function Network:prefix(host)
    return { "ip", "netns", "exec", self.name .. host }
end

-- Replaces the rules for packets that arrive at a host. Dropping them there, and not where they
-- leave, gives their sender no error, as on a real network.
function Network:filter(host)
    local rules = {}
    for rule in pairs(self.rules[host]) do
        rules[#rules + 1] = rule.text
    end
    run {
        "ip", "netns", "exec", self.name .. host, "nft", "-f", "-",
        input = ([[
            table inet chaos
            delete table inet chaos
            table inet chaos {
                chain input {
                    type filter hook input priority 0
                    iif lo accept
                    %s
                }
            }
        ]]):format(table.concat(rules, "\n")),
    }
end

-- Returns the function that takes the rule away.
function Network:add_rule(host, text)
    local rule = { text = text }
    self.rules[host][rule] = true
    self:filter(host)
    return function()
        self.rules[host][rule] = nil
        self:filter(host)
    end
end

-- Each of these returns the function that ends the fault.

function Network:deafen(host, to_host)
    return self:add_rule(host, ("ip saddr %s drop"):format(self:address(to_host)))
end

function Network:isolate(host)
    local function bridge(word)
        run { "ip", "-n", self.name .. "switch", "link", "set", "dev", "port" .. host, "master", word }
    end
    -- The cable stays up, on a bridge that leads nowhere.
    bridge("void" .. host)
    return function() bridge "bridge0" end
end

-- New connections are let through: a refusal would say that the process is gone.
function Network:reset_connections(host)
    return self:add_rule(host, "tcp flags & (syn | rst) == 0 reject with tcp reset")
end

function Network.new(hosts)
    local self = setmetatable({ rules = {} }, Network)
    self.name = ("skyharbor-%s-"):format(test.folder():match "%w+$")
    local switch = self.name .. "switch"
    if not test.which "ip" or not test.which "nft" then
        test.skip "iproute2 and nftables are needed"
    end
    local output, status = test.execute { "ip", "netns", "add", switch }
    if status ~= 0 then
        test.skip("network namespaces need root: " .. output)
    end
    test.defer(function() run { "ip", "netns", "delete", switch } end)
    run { "ip", "-n", switch, "link", "add", "name", "bridge0", "up", "type", "bridge" }
    for host = 1, hosts do
        local name = self.name .. host
        run { "ip", "netns", "add", name }
        test.defer(function() run { "ip", "netns", "delete", name } end)
        run { "ip", "-n", switch, "-batch", "-", input = ([[
            link add name void%d up type bridge
            link add name port%d master bridge0 up type veth peer name eth0 netns %s
        ]]):format(host, host, name) }
        run { "ip", "-n", name, "-batch", "-", input = ([[
            link set dev lo up
            address add %s/24 dev eth0
            link set dev eth0 up
        ]]):format(self:address(host)) }
        self.rules[host] = {}
    end
    return self
end

return Network
