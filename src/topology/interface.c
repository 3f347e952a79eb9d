/* How fast the network interface with a given address may send. The kernel is asked through sockets, since
 * those follow the thread's network namespace, and /sys does not. */
#include "base/process.h"
#include "topology/probes.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#include <linux/ethtool.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>

enum { NANOSECONDS_PER_TICK = 64 }; /* of the packet scheduler */

static bool has_address(const struct ifaddrs *entry, const char *ip_address) {
    char text[NI_MAXHOST];
    int family = entry->ifa_addr ? entry->ifa_addr->sa_family : AF_UNSPEC;
    socklen_t length = family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
    return (family == AF_INET || family == AF_INET6) &&
           getnameinfo(entry->ifa_addr, length, text, sizeof text, NULL, 0, NI_NUMERICHOST) == 0 &&
           strcmp(text, ip_address) == 0;
}

static bool find_interface(const char *ip_address, struct ifreq *request) {
    struct ifaddrs *all = NULL;
    if (getifaddrs(&all) != 0) return false;
    const struct ifaddrs *entry = all;
    while (entry && !has_address(entry, ip_address)) entry = entry->ifa_next;
    bool found = entry != NULL;
    if (found) snprintf(request->ifr_name, sizeof request->ifr_name, "%s", entry->ifa_name);
    freeifaddrs(all);
    return found;
}

static const struct weft_interface unknown;

static struct weft_interface read_line(int fd, struct ifreq request) {
    struct ethtool_cmd command = {.cmd = ETHTOOL_GSET};
    request.ifr_data = (char *)&command;
    if (ioctl(fd, SIOCETHTOOL, &request) != 0) return unknown;
    uint32_t megabits = ethtool_cmd_speed(&command);
    return megabits == (uint32_t)SPEED_UNKNOWN ? unknown
                                               : (struct weft_interface){.rate = (float)megabits / 8e3F};
}

/* NULL unless there is one of this type, with at least `least` bytes. */
static const struct rtattr *find_attribute(const struct rtattr *attribute, size_t bytes, int type,
                                           size_t least) {
    for (int left = (int)bytes; RTA_OK(attribute, left); attribute = RTA_NEXT(attribute, left))
        if ((attribute->rta_type & NLA_TYPE_MASK) == type && RTA_PAYLOAD(attribute) >= least)
            return attribute;
    return NULL;
}

static struct weft_interface read_bucket(const struct nlmsghdr *message, int interface) {
    const struct tcmsg *queue = NLMSG_DATA(message);
    if (message->nlmsg_type != RTM_NEWQDISC || queue->tcm_ifindex != interface ||
        queue->tcm_parent != TC_H_ROOT)
        return unknown;
    const struct rtattr *kind = find_attribute(TCA_RTA(queue), TCA_PAYLOAD(message), TCA_KIND, sizeof "tbf");
    const struct rtattr *options = find_attribute(TCA_RTA(queue), TCA_PAYLOAD(message), TCA_OPTIONS, 0);
    if (!kind || !options || memcmp(RTA_DATA(kind), "tbf", sizeof "tbf") != 0) return unknown;
    uint64_t wide_rate = 0;
    struct tc_tbf_qopt bucket = {0};
    const struct rtattr *found =
        find_attribute(RTA_DATA(options), RTA_PAYLOAD(options), TCA_TBF_RATE64, sizeof wide_rate);
    if (found) memcpy(&wide_rate, RTA_DATA(found), sizeof wide_rate);
    found = find_attribute(RTA_DATA(options), RTA_PAYLOAD(options), TCA_TBF_PARMS, sizeof bucket);
    if (found) memcpy(&bucket, RTA_DATA(found), sizeof bucket);
    double rate = (double)(wide_rate ? wide_rate : bucket.rate.rate) / 1e9;
    return (struct weft_interface){(float)rate, (float)(rate * bucket.buffer * NANOSECONDS_PER_TICK)};
}

/* The kernel has each part of its answer ready before it is read, so this never waits. */
static struct weft_interface find_bucket(int fd, int interface) {
    struct {
        struct nlmsghdr header;
        struct tcmsg queue;
    } request = {{sizeof request, RTM_GETQDISC, .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP}, {0}};
    if (send(fd, &request, sizeof request, 0) < 0) return unknown;
    struct nlmsghdr answer[1024];
    for (ssize_t left; (left = recv(fd, answer, sizeof answer, MSG_DONTWAIT)) > 0;)
        for (const struct nlmsghdr *message = answer; NLMSG_OK(message, (size_t)left) && left > 0;
             message = NLMSG_NEXT(message, left)) {
            struct weft_interface bucket = read_bucket(message, interface);
            if (bucket.rate > 0) return bucket;
        }
    return unknown;
}

struct weft_interface weft_probe_interface(const char *ip_address) {
    struct ifreq request = {0};
    if (!find_interface(ip_address, &request)) return unknown;
    int fd = weft_fd_adopt(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
    if (fd < 0) return unknown;
    struct weft_interface line = read_line(fd, request);
    /* Not if_nametoindex(), whose own socket a forked child could keep. */
    struct weft_interface bucket =
        ioctl(fd, SIOCGIFINDEX, &request) == 0 ? find_bucket(fd, request.ifr_ifindex) : unknown;
    weft_fd_close(fd);
    return bucket.rate > 0 && (line.rate == 0 || bucket.rate < line.rate) ? bucket : line;
}
