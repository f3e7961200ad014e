-- Turns plain jobs away from the partitions that SBRIDGE_POD_PARTITIONS in sbridge.conf names.
-- It is a signpost, not a lock: it knows the bridge's jobs by their comment, which anyone can copy.

local CONF = "/etc/slurm/sbridge.conf"

local function pod_partitions()
    local names = {}
    local file = io.open(CONF)
    if not file then
        return names
    end
    for line in file:lines() do
        local key, value = line:gsub("^\239\187\191", ""):match("^%s*([%w_]+)%s*=(.*)")
        if key and key:upper() == "SBRIDGE_POD_PARTITIONS" then
            names = {}
            for name in value:gmatch("[^%s,\"']+") do
                names[name] = true
            end
        end
    end
    file:close()
    return names
end

-- Read when slurmctld loads this script, since it holds its locks while the functions below run.
local FOR_PODS = pod_partitions()

local function check(partitions, comment)
    if (comment or ""):find("^sbridge=") then
        return slurm.SUCCESS
    end
    for name in (partitions or ""):gmatch("[^,]+") do
        if FOR_PODS[name] then
            slurm.log_user(
                "partition %s runs only Kubernetes pods. Submit a pod with the annotation sbridge.dev/queue, "
                    .. "or run `spod --queue QUEUE` from a job in another partition.",
                name
            )
            return slurm.ERROR
        end
    end
    return slurm.SUCCESS
end

local function default_partition(part_list)
    for name, partition in pairs(part_list) do
        if partition.flag_default == 1 then
            return name
        end
    end
end

function slurm_job_submit(job_desc, part_list, submit_uid)
    return check(job_desc.partition or default_partition(part_list), job_desc.comment)
end

function slurm_job_modify(job_desc, job_rec, part_list, modify_uid)
    return check(job_desc.partition, job_rec.comment)
end
