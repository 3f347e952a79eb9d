weft_add_part(control SOURCES address.c control.c desk.c exchange.c launcher.c link.c probe.c rendezvous.c root.c socket.c
              USES weft_base)
