/* The release. The Makefile reads it from here too. */
#ifndef NODE_VERSION_H
#define NODE_VERSION_H

#define SKYHARBOR_VERSION "0.2.0"

#endif
