#!/bin/bash
# Holds an allocation for Kubernetes pods until sbridge says that their containers have stopped.
trap '' HUP INT QUIT PIPE USR1 USR2
unread=1 woken='' ending='' nap=''
# URG means "read your record". Until it is trapped it does nothing, and the first read covers that time.
trap 'unread=1 woken=1; kill -KILL $nap' URG
trap 'unread=1 woken=1 ending=1; kill -KILL $nap' TERM
hash srun squeue scontrol setsid || exit 127

# Slurm frees each node when the job's last process there is gone, so each gets one that waits for a line.
# srun kills its tasks on TERM, so it runs detached, where that signal does not reach it.
pipes=()
occupy() {
    local nodes=$1 pipe
    exec {pipe}> >(
        env -i PATH="$PATH" SLURM_JOB_ID="$SLURM_JOB_ID" ${SLURM_CONF:+SLURM_CONF="$SLURM_CONF"} \
            setsid srun "${@:2}" --job-name=hold --nodes="$nodes" --ntasks="$nodes" --ntasks-per-node=1 \
            --cpus-per-task=1 --mem=0 --gres=none --overlap --no-kill --wait=0 --mpi=none --cpu-bind=none \
            /bin/sh -c 'trap "" HUP INT QUIT TERM USR1 USR2; read -r line || exec sleep infinity' <&0 &
    )
    pipes+=("$pipe")
}
if ((${SLURM_HET_SIZE:-1} > 1)); then
    for ((group = 0; group < SLURM_HET_SIZE; group++)); do
        count=SLURM_JOB_NUM_NODES_HET_GROUP_$group
        occupy "${!count}" --het-group="$group"
    done
elif ((SLURM_JOB_NUM_NODES > 1)); then
    occupy "$SLURM_JOB_NUM_NODES"
fi

released() {
    if [[ $unread ]]; then
        unread=''
        record=$(squeue --noheader --states=all --jobs="$SLURM_JOB_ID" --Format=admin_comment:) || unread=1
    fi
    # A job that is to show as CANCELLED must not exit before Slurm has been told so.
    [[ $record == *' released=1'* && ($woken || $record =~ \ end=(completed|failed)) ]] && return
    # Slurm takes no update for a job that it has ended, so then the word comes by the node's comment.
    [[ $ending && $(scontrol show node "$SLURMD_NODENAME") =~ sbridge-released=$SLURM_JOB_ID([^0-9]|$) ]]
}

looks=0
until released; do
    if [[ $unread$ending ]]; then pause=$((++looks < 240 ? 250 : 5000))e-3; else pause=infinity; fi
    sleep "$pause" &
    nap=$!
    [[ $unread && $pause == infinity ]] && kill -KILL "$nap"
    wait "$nap"
    nap=''
done

# A write fails once srun has gone, which it does after its tasks.
for ((tries = 0; tries < 250; tries++)); do
    open=''
    for pipe in "${pipes[@]}"; do echo >&"$pipe" && open=1; done
    [[ $open ]] || break
    sleep 0.02
done
[[ $record =~ \ end=failed\ code=([0-9]+) ]] && exit "${BASH_REMATCH[1]}"
exit 0
