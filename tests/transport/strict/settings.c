#include "settings.h"

#include "support.h"

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct settings settings;
struct nic nics[MOST_NICS];

struct reader {
    const char *name, *at;
};

static struct reader reader_of(const char *name) {
    const char *text = getenv(name);
    return (struct reader){name, text ? text : ""};
}

/* Takes a number, which the end of the text or one of the separators must follow. */
static int take(struct reader *reader, int base, int least, int most, const char *separators) {
    char *end;
    long number = strtol(reader->at, &end, base);
    DEMAND(end != reader->at && strchr(separators, *end) && number >= least && number <= most,
           "%s needs a number from %d to %d at \"%s\"", reader->name, least, most, reader->at);
    reader->at = end + (*end != 0);
    return (int)number;
}

static int read_number(const char *name, int usual, int least, int most) {
    struct reader reader = reader_of(name);
    return *reader.at ? take(&reader, 10, least, most, "") : usual;
}

/* The index of the value among the choices, of which the first is the default. */
static int read_choice(const char *name, const char *choices) {
    const char *text = reader_of(name).at, *choice = choices;
    for (int index = 0; *text && *choice; index++) {
        size_t length = strcspn(choice, "|");
        if (strlen(text) == length && strncmp(text, choice, length) == 0) return index;
        choice += length + (choice[length] != 0);
    }
    DEMAND(!*text, "%s must be %s", name, choices);
    return 0;
}

static void read_pci(void) {
    struct reader reader = reader_of("STRICT_PCI");
    for (int nic = 0; nic < settings.nics; nic++) {
        struct fi_pci_attr *pci = &settings.pci[nic];
        pci->bus_id = 0xc0 + nic;
        if (!*reader.at) continue;
        pci->domain_id = take(&reader, 16, 0, 0xffff, ":");
        pci->bus_id = take(&reader, 16, 0, 0xff, ":");
        pci->device_id = take(&reader, 16, 0, 0x1f, ".");
        pci->function_id = take(&reader, 16, 0, 7, ",");
    }
}

static struct nic *take_nic(struct reader *reader, const char *separators) {
    return &nics[take(reader, 10, 0, settings.nics - 1, separators)];
}

static void read_faults(void) {
    for (struct reader cut = reader_of("STRICT_CUT"); *cut.at;) take_nic(&cut, ",")->cut = true;
    for (struct reader hold = reader_of("STRICT_HOLD"); *hold.at;) take_nic(&hold, ",")->holding = true;
    for (struct reader fail = reader_of("STRICT_FAIL"); *fail.at;) {
        struct strict_command *failure = &take_nic(&fail, ":")->failure;
        failure->every = take(&fail, 10, 1, INT_MAX, ":");
        failure->err = take(&fail, 10, 1, INT_MAX, ":");
        failure->prov_errno = take(&fail, 10, 0, INT_MAX, ",");
    }
}

static void read_all(void) {
    settings = (struct settings){
        .nics = read_number("STRICT_NICS", 1, 0, MOST_NICS),
        .seed = read_number("STRICT_SEED", 1, 0, INT_MAX),
        .cq_size = read_number("STRICT_CQ", 32768, 1, 1 << 20),
        .tx_size = read_number("STRICT_TX", 4096, 1, 1 << 20),
        .rx_size = read_number("STRICT_RX", 8192, 1, 1 << 20),
        .p4d = read_choice("STRICT_GENERATION", "p5|p4d"),
        .flush = read_choice("STRICT_FLUSH", "off|on"),
        .orderly = read_choice("STRICT_ORDERLY", "off|on"),
        .silence = read_choice("STRICT_SILENT", "off|on|mute"),
        .hmem = read_choice("STRICT_HMEM", "both|address|dmabuf|copies|off"),
    };
    read_pci();
    read_faults();
}

void settings_read(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_all);
}
