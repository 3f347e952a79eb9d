/* A tool that NVTX loads. It writes ranges down as "[domain: message]". */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <string.h>

char transcript[1024];

static char *end(void) {
    return transcript + strlen(transcript);
}

static size_t room(void) {
    return sizeof transcript - strlen(transcript);
}

static nvtxDomainHandle_t create_domain(const char *name) {
    return (nvtxDomainHandle_t)name;
}

static int push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event) {
    snprintf(end(), room(), "[%s: %s", (const char *)domain,
             event->messageType == NVTX_MESSAGE_TYPE_ASCII ? event->message.ascii : "?");
    return 0;
}

static int pop(nvtxDomainHandle_t domain) {
    (void)domain;
    snprintf(end(), room(), "]");
    return 0;
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table);

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
    const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable functions = NULL;
    unsigned count = 0;
    if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &functions, &count)) return 0;
    *functions[NVTX_CBID_CORE2_DomainCreateA] = (NvtxFunctionPointer)create_domain;
    *functions[NVTX_CBID_CORE2_DomainRangePushEx] = (NvtxFunctionPointer)push;
    *functions[NVTX_CBID_CORE2_DomainRangePop] = (NvtxFunctionPointer)pop;
    return 1;
}
