return require "md5.core"
