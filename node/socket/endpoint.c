#include "node/socket/endpoint.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

static int set_host(struct endpoint *endpoint, const char *host, size_t size, struct error *err)
{
    if (size >= 2 && host[0] == '[' && host[size - 1] == ']') {
        host++;
        size -= 2;
    }
    if (size >= HOST_CAPACITY)
        return fail(err, "the host \"%.40s...\" is over %d bytes long", host, HOST_CAPACITY - 1);
    memcpy(endpoint->host, host, size);
    endpoint->host[size] = '\0';
    return 0;
}

int endpoint_set(struct endpoint *endpoint, const char *host, int64_t port, struct error *err)
{
    if (port < 0 || port > UINT16_MAX)
        return fail(err, "the port of \"%s\" is %lld, not from 0 to 65535", host, (long long)port);
    endpoint->port = (uint16_t)port;
    return set_host(endpoint, host, strlen(host), err);
}

int endpoint_parse(struct endpoint *endpoint, const char *text, struct error *err)
{
    const char *host_end = text[0] == '[' ? strchr(text, ']') : text;
    const char *colon = host_end ? strchr(host_end, ':') : NULL;
    if (!colon || strchr(colon + 1, ':') || (host_end != text && colon != host_end + 1))
        return fail(err, "\"%s\" is not written as \"host:port\" or \"[v6]:port\"", text);

    const char *digits = colon + 1;
    unsigned long port = strtoul(digits, NULL, 10);
    if (!digits[0] || digits[strspn(digits, "0123456789")] || port > UINT16_MAX)
        return fail(err, "the port in \"%s\" is not a number from 0 to 65535", text);
    endpoint->port = (uint16_t)port;
    return set_host(endpoint, text, (size_t)(colon - text), err);
}

static const char *join(char *text, size_t capacity, const char *host, uint16_t port)
{
    snprintf(text, capacity, strchr(host, ':') ? "[%s]:%u" : "%s:%u", host, port);
    return text;
}

const char *endpoint_text(const struct endpoint *endpoint, char text[ENDPOINT_TEXT_CAPACITY])
{
    return join(text, ENDPOINT_TEXT_CAPACITY, endpoint->host, endpoint->port);
}

static bool is_v6(const union ip_address *address)
{
    return address->any.sa_family == AF_INET6;
}

socklen_t ip_size(const union ip_address *address)
{
    return is_v6(address) ? sizeof address->v6 : sizeof address->v4;
}

uint16_t ip_port(const union ip_address *address)
{
    return ntohs(is_v6(address) ? address->v6.sin6_port : address->v4.sin_port);
}

void ip_set_port(union ip_address *address, uint16_t port)
{
    *(is_v6(address) ? &address->v6.sin6_port : &address->v4.sin_port) = htons(port);
}

const char *ip_host_text(const union ip_address *address, char text[IP_TEXT_CAPACITY])
{
    const void *bytes =
        is_v6(address) ? (const void *)&address->v6.sin6_addr : (const void *)&address->v4.sin_addr;
    if (!inet_ntop(address->any.sa_family, bytes, text, IP_TEXT_CAPACITY))
        text[0] = '\0';
    return text;
}

const char *ip_text(const union ip_address *address, char text[IP_TEXT_CAPACITY])
{
    char host[IP_TEXT_CAPACITY];
    return join(text, IP_TEXT_CAPACITY, ip_host_text(address, host), ip_port(address));
}
