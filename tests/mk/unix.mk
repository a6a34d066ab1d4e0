PEER_PACKAGES += slurmctld slurmd slurm-client slurm-wlm-basic-plugins munge cron faketime git prometheus
