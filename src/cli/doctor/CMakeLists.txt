weft_add_part(doctor
    SOURCES ../doctor.c aide.c findings.c
            bus.c cuda.c ecc.c exam.c gpus.c memlock.c network.c nvlink.c
            coordinator.c crew.c matrix.c member.c outliers.c star.c trial.c
            conclusions.c json.c picture.c report.c text.c
    USES weft_agent weft_channel weft_client weft_command_line weft_formats weft_kernels weft_plan)
