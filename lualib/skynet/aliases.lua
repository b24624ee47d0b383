--- The module names of skynet 1.0. `require` looks here after everywhere else.
---@type table<string, string>
return {
    cluster = "skynet.cluster",
    crypt = "skynet.crypt",
    datacenter = "skynet.datacenter",
    dns = "skynet.dns",
    memory = "skynet.memory",
    mongo = "skynet.db.mongo",
    mqueue = "skynet.mqueue",
    multicast = "skynet.multicast",
    mysql = "skynet.db.mysql",
    netpack = "skynet.netpack",
    profile = "skynet.profile",
    redis = "skynet.db.redis",
    sharedata = "skynet.sharedata",
    sharemap = "skynet.sharemap",
    snax = "skynet.snax",
    socket = "skynet.socket",
    socketchannel = "skynet.socketchannel",
    socketdriver = "skynet.socketdriver",
    stm = "skynet.stm",
}
