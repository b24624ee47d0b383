--- List the services of a running mesh.
---
--- Usage: skyharbor services [SERVICE] [--sort FIGURE] [--limit N]
---
--- SERVICE is an address, a local or global name, or the name that services were started by.
--- FIGURE is cpu, messages, memory, queue, delay or time. The limit is 1000 unless it is given.
local Client = require "skynet.operate.client"
local listing = require "skynet.operate.listing"

---@param words string[]
return function(words)
    local client = Client.new(words, 0, 1, { sort = "text", limit = "count" })
    local options = client.options
    local rows, count = listing.fetch(client, options[1], options.sort, options.limit or 1000)
    return client:print(rows, function()
        return listing.render(rows, count)
    end)
end
