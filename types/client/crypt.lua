---@meta client.crypt
return require "skynet.crypt"
