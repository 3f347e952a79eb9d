weft_add_part(control
    SOURCES address.c agreement.c control.c desk.c door.c exchange.c frames.c guest.c id.c interface.c launcher.c link.c
            liveness.c lookup.c muster.c observers.c offers.c presence.c probe.c proof.c register.c root.c search.c
            socket.c verdict.c
    USES weft_observe)
